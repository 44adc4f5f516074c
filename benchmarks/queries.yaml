# What benchmarks/queries.py asks. The lists are model-labelled from the recordings' images. They, and which
# recordings calibrate and which only report, were fixed before any of them was asked.
#
# `present` gives each thing's texts. A right first match lies `in` its boxes (a frame's number, then left, top, right
# and bottom in pixels), of the `classes` of truth.npz, or `at` objects of demo/room.json.
# Of the absent texts, `near` have something much like them there, and `coloured` have their colour or their noun.

hololens_office:
  role: calibrate
  present:
    - texts: [sofa, couch, beige sofa]
      in: [[336, 118, 3, 483, 242], [208, 257, 142, 539, 358], [200, 207, 3, 463, 206]]
    - texts: [backpack, rucksack, red backpack]
      in: [[232, 59, 143, 184, 293]]
    - texts: [floor lamp]
      in: [[232, 261, 1, 309, 99], [192, 104, 0, 201, 229], [240, 94, 14, 146, 94]]
    - texts: [cardboard box]
      in: [[8, 196, 201, 270, 358], [240, 338, 31, 386, 90]]
    - texts: [sideboard]
      in: [[0, 211, 122, 539, 358]]
    - texts: [poster, picture on the wall]
      in: [[16, 240, 3, 511, 299], [216, 254, 40, 378, 332], [176, 317, 4, 402, 195]]
    - texts: [robotics poster]
      in: [[216, 254, 40, 378, 332]]
    - texts: [black door]
      in: [[184, 66, 60, 223, 358], [184, 289, 71, 476, 358], [176, 148, 7, 277, 279], [192, 282, 3, 479, 285]]
    - texts: [door]
      in: [[184, 66, 60, 223, 358], [184, 289, 71, 476, 358], [176, 148, 7, 277, 279], [192, 282, 3, 479, 285],
          [208, 140, 3, 261, 147], [104, 426, 21, 523, 229], [216, 3, 92, 94, 328]]
    - texts: [white door]
      in: [[208, 140, 3, 261, 147], [216, 3, 92, 94, 328]]
    - texts: [door handle]
      in: [[184, 68, 221, 98, 243], [184, 415, 261, 451, 283], [208, 169, 44, 191, 76], [136, 126, 115, 143, 165],
          [160, 129, 190, 226, 315], [160, 320, 201, 409, 225], [168, 306, 140, 364, 192]]
    - texts: [QR code]
      in: [[184, 230, 129, 276, 190], [176, 96, 50, 137, 103], [344, 203, 17, 270, 107], [104, 124, 114, 149, 158]]
    - texts: [intercom]
      in: [[224, 471, 6, 540, 115]]
    - texts: [blue carpet]
      in: [[192, 139, 236, 535, 358], [240, 181, 100, 514, 357], [200, 64, 153, 460, 358], [24, 139, 113, 500, 358],
          [352, 115, 58, 337, 358], [128, 155, 57, 433, 161], [0, 3, 181, 146, 358], [208, 112, 150, 261, 358]]
    - texts: [wooden floor]
      in: [[272, 238, 185, 538, 358], [56, 71, 86, 349, 358], [128, 155, 168, 488, 358], [168, 3, 129, 333, 358],
          [296, 44, 236, 433, 358], [280, 170, 199, 539, 358], [248, 189, 239, 433, 358], [32, 2, 57, 127, 307]]
    - texts: [dining table]
      in: [[360, 81, 85, 465, 206], [88, 4, 53, 455, 352], [96, 3, 118, 539, 299]]
    - texts: [round table]
      in: [[256, 198, 165, 437, 275], [328, 91, 240, 418, 358]]
    - texts: [chair, black chair]
      in: [[360, 83, 164, 222, 338], [360, 236, 129, 417, 310], [360, 386, 88, 514, 352], [88, 80, 88, 455, 358],
          [72, 195, 81, 539, 358], [280, 52, 32, 539, 206], [328, 87, 168, 490, 293], [288, 81, 208, 181, 358],
          [56, 294, 65, 538, 358], [120, 104, 57, 320, 182], [344, 50, 86, 182, 204]]
    - texts: [fruit basket, apples, wicker basket]
      in: [[88, 140, 108, 270, 188], [96, 264, 132, 386, 225]]
    - texts: [red crate]
      in: [[96, 56, 104, 222, 236], [312, 181, 165, 229, 235]]
    - texts: [plastic bag]
      in: [[96, 49, 100, 285, 197]]
    - texts: [disinfectant wipes]
      in: [[48, 326, 151, 367, 214]]
    - texts: [radiator]
      in: [[64, 1, 51, 136, 156], [72, 188, 25, 347, 101], [368, 370, 53, 485, 129], [312, 389, 231, 539, 328]]
    - texts: [blue towel]
      in: [[64, 1, 51, 73, 100], [168, 322, 42, 396, 88]]
    - texts: [sink]
      in: [[136, 316, 251, 539, 358]]
    - texts: [faucet]
      in: [[136, 469, 207, 532, 293], [152, 124, 158, 171, 288]]
    - texts: [microwave]
      in: [[144, 261, 79, 503, 256]]
    - texts: [coffee machine, espresso machine]
      in: [[152, 255, 38, 477, 325]]
    - texts: [cups]
      in: [[152, 342, 51, 463, 103], [168, 389, 67, 470, 118]]
    - texts: [tea boxes]
      in: [[152, 2, 114, 134, 264]]
    - texts: [bottle of olive oil]
      in: [[160, 223, 3, 259, 83]]
    - texts: [dishwasher]
      in: [[168, 278, 92, 461, 352]]
    - texts: [drawers]
      in: [[160, 52, 176, 302, 357]]
    - texts: [kitchen counter]
      in: [[160, 4, 72, 539, 204], [136, 191, 175, 539, 358]]
    - texts: [red backsplash]
      in: [[136, 337, 99, 539, 258], [144, 81, 211, 465, 350]]
    - texts: [foosball table, table football]
      in: [[296, 81, 86, 360, 299], [304, 136, 90, 539, 358]]
    - texts: [potted plant, houseplant]
      in: [[104, 152, 3, 377, 358], [288, 229, 3, 539, 358], [208, 270, 35, 390, 153], [336, 3, 3, 146, 225],
          [304, 1, 7, 219, 278], [208, 1, 3, 140, 183], [312, 188, 4, 465, 356]]
    - texts: [window]
      in: [[296, 182, 3, 360, 76], [288, 83, 3, 208, 132], [312, 389, 4, 539, 217], [104, 2, 3, 78, 264],
          [360, 403, 1, 539, 53], [368, 127, 1, 384, 49], [72, 3, 1, 90, 60]]
    - texts: [power strip]
      in: [[200, 419, 170, 513, 239]]
  near: [pool table, ping pong table, oven, washing machine, bean bag, suitcase, kettle, toaster, vending machine,
      rocking chair, bathtub, office chair, bar stool, cactus, watermelon]
  coloured: [red mug, red chair, red sofa, red fire extinguisher, blue backpack, blue sofa, blue bucket, green chair,
      black cat, red door, red toolbox, white sofa]
  unrelated: [bicycle, guitar, piano, bed, toilet, dog, umbrella, ladder, treadmill, aquarium, skateboard,
      christmas tree, sewing machine, traffic cone, laptop, teddy bear, vacuum cleaner, dartboard, wheelbarrow, globe]

tum_fr1_xyz:
  role: calibrate
  present:
    - texts: [keyboard, white keyboard]
      in: [[0, 333, 330, 587, 472]]
    - texts: [computer monitor, screen]
      in: [[0, 302, 109, 597, 325], [0, 290, 53, 511, 121], [60, 474, 159, 639, 386], [60, 504, 3, 617, 109]]
    - texts: [computer mouse]
      in: [[60, 443, 342, 496, 389]]
    - texts: [cup, paper cup]
      in: [[180, 360, 72, 405, 138]]
    - texts: [book, blue book, textbook]
      in: [[0, 21, 254, 129, 345], [0, 38, 181, 151, 254], [0, 8, 163, 94, 221]]
    - texts: [telephone, landline phone]
      in: [[120, 255, 201, 340, 322]]
    - texts: [office chair, swivel chair]
      in: [[0, 3, 3, 163, 129]]
    - texts: [person, man, white t-shirt]
      in: [[30, 210, 12, 328, 181]]
    - texts: [game controller, gamepad]
      in: [[180, 18, 217, 103, 307]]
    - texts: [pens, pen holder]
      in: [[180, 287, 61, 355, 167]]
    - texts: [carton]
      in: [[180, 219, 81, 295, 205]]
    - texts: [sheet of paper, documents]
      in: [[180, 287, 167, 466, 333], [180, 148, 205, 302, 350], [60, 512, 386, 639, 479]]
    - texts: [brown envelope]
      in: [[180, 33, 186, 204, 366]]
    - texts: [cables]
      in: [[90, 390, 42, 522, 117], [90, 295, 246, 451, 379], [0, 197, 166, 299, 249]]
    - texts: [desk]
      in: [[180, 3, 23, 640, 363], [0, 3, 121, 302, 479], [60, 126, 257, 639, 479]]
    - texts: [wooden floor]
      in: [[90, 3, 125, 197, 479], [180, 272, 356, 640, 478], [180, 3, 38, 60, 250]]
  near: [piano, microwave, wine glass, typewriter, remote control, desk lamp, teapot, printer, dining chair,
      pizza box]
  coloured: [red mug, blue cup, red book, red keyboard, blue backpack, black cat, white cat, red apple]
  unrelated: [sofa, bed, refrigerator, banana, dog, bicycle, guitar, potted plant, umbrella, fire extinguisher,
      toilet, traffic cone, sink, christmas tree, skateboard, basketball, hammer, rubiks cube, hourglass]

d435_desk:
  role: report
  present:
    - texts: [computer monitor, screen, Samsung monitor, display]
      in: [[78, 161, 45, 486, 310], [0, 268, 60, 640, 317], [1092, 508, 163, 639, 306]]
    - texts: [keyboard, black keyboard]
      in: [[702, 156, 314, 491, 360], [1390, 270, 409, 564, 454]]
    - texts: [computer mouse]
      in: [[468, 476, 232, 538, 268], [702, 597, 321, 640, 367], [1390, 577, 410, 628, 443]]
    - texts: [laptop]
      in: [[702, 184, 345, 587, 408]]
    - texts: [smartphone]
      in: [[0, 3, 357, 139, 411]]
    - texts: [earbuds case]
      in: [[0, 194, 339, 275, 375]]
    - texts: [papers, stack of documents]
      in: [[0, 3, 345, 372, 451], [78, 3, 330, 264, 381]]
    - texts: [printer, laser printer]
      in: [[270, 3, 83, 184, 401]]
    - texts: [drawers, wooden drawers]
      in: [[270, 194, 280, 502, 479]]
    - texts: [drawer handle]
      in: [[156, 224, 275, 439, 321], [156, 224, 386, 439, 432]]
    - texts: [desk, wooden table]
      in: [[270, 151, 227, 640, 479], [702, 3, 325, 640, 479], [1050, 3, 329, 640, 427], [78, 3, 310, 639, 454]]
    - texts: [metal cupboard]
      in: [[780, 3, 18, 622, 317], [740, 3, 3, 622, 265]]
    - texts: [plastic storage box, transparent container]
      in: [[1050, 118, 178, 363, 349]]
    - texts: [lunch box, blue box]
      in: [[1050, 378, 279, 555, 352]]
    - texts: [jacket, puffer jacket, coat]
      in: [[1050, 154, 4, 602, 329]]
    - texts: [cardboard box]
      in: [[1014, 436, 87, 637, 231], [1014, 418, 231, 471, 306]]
    - texts: [brick wall, white wall]
      in: [[1170, 23, 8, 499, 394], [1145, 5, 4, 443, 314], [1120, 3, 4, 456, 185]]
    - texts: [pipes, copper pipes]
      in: [[1170, 511, 2, 605, 174], [1145, 474, 3, 632, 113]]
    - texts: [junction box]
      in: [[1170, 496, 171, 635, 273]]
    - texts: [cables]
      in: [[1014, 3, 178, 207, 479], [468, 378, 338, 620, 478], [0, 91, 281, 295, 336], [702, 484, 295, 605, 340],
          [78, 146, 269, 479, 321]]
    - texts: [label]
      in: [[1014, 226, 192, 340, 258], [1014, 272, 3, 362, 46]]
  near: [television remote, typewriter, microwave, suitcase, toaster, sleeping bag, piano, projector, bookcase,
      refrigerator, radiator, aquarium]
  coloured: [blue mug, blue bucket, blue book, red mug, white keyboard, black cat, yellow jacket, red toolbox,
      white mug, black umbrella]
  unrelated: [sofa, bed, banana, dog, bicycle, guitar, potted plant, fire extinguisher, toilet, traffic cone, sink,
      christmas tree, skateboard, basketball, hammer, teddy bear, coffee machine, globe, dartboard, sewing machine,
      rubiks cube, watering can]

tum_fr1_rpy_start:
  role: report
  present:
    - texts: [keyboard]
      in: [[84, 71, 231, 340, 364]]
    - texts: [monitor, computer screen]
      in: [[84, 52, 3, 411, 216], [84, 350, 42, 607, 269], [160, 299, 292, 526, 348], [48, 209, 98, 345, 194],
          [160, 571, 223, 640, 326]]
    - texts: [mouse]
      in: [[84, 306, 223, 355, 270]]
    - texts: [cup, disposable cup]
      in: [[84, 28, 149, 86, 222]]
    - texts: [book, textbook]
      in: [[36, 454, 45, 559, 227], [84, 509, 269, 639, 382]]
    - texts: [telephone]
      in: [[72, 106, 208, 227, 329], [24, 249, 136, 328, 242]]
    - texts: [office chair, blue chair]
      in: [[160, 54, 239, 200, 371], [48, 459, 3, 625, 121]]
    - texts: [person, man in a white shirt]
      in: [[160, 251, 202, 369, 368]]
    - texts: [game controller, joypad]
      in: [[36, 434, 324, 503, 419]]
    - texts: [pens, highlighters]
      in: [[72, 227, 163, 310, 261]]
    - texts: [paper, printed letter]
      in: [[205, 217, 8, 416, 235], [205, 81, 81, 247, 262], [84, 335, 276, 509, 465]]
    - texts: [tripod]
      in: [[48, 391, 3, 598, 242]]
    - texts: [trash can, blue wastebasket]
      in: [[48, 360, 201, 437, 275]]
    - texts: [poster]
      in: [[48, 2, 23, 247, 317], [160, 234, 8, 370, 250]]
    - texts: [floor lamp]
      in: [[160, 227, 16, 295, 273]]
    - texts: [shelf]
      in: [[160, 3, 2, 169, 197], [48, 277, 3, 428, 106]]
    - texts: [wooden floor]
      in: [[48, 217, 257, 564, 479], [36, 91, 302, 386, 479], [205, 232, 250, 639, 401], [60, 3, 276, 257, 479]]
    - texts: [drawer unit]
      in: [[48, 134, 386, 265, 479]]
  near: [piano, microwave, wine glass, typewriter, remote control, teapot, armchair, easel]
  coloured: [red mug, blue cup, red book, red keyboard, blue backpack, red chair, black cat]
  unrelated: [sofa, bed, refrigerator, banana, bicycle, guitar, umbrella, fire extinguisher, toilet, traffic cone,
      sink, christmas tree, skateboard, basketball, hammer, hourglass, dartboard, watering can]

replica_apartment_a: &apartment
  role: calibrate
  present:
    - {texts: [refrigerator, "Where is the fridge?"], classes: [refrigerator]}
    - {texts: [sofa], classes: [sofa]}
    - {texts: [chair, chairs], classes: [chair]}
    - {texts: [something to sit on], classes: [chair, sofa, stool]}
    - {texts: [table, coffee table, desk], classes: [table]}
    - {texts: [potted plant], classes: [plant, pot]}
    - {texts: [lamp], classes: [lamp]}
    - {texts: [door], classes: [door]}
    - {texts: [window], classes: [window, blinds]}
    - {texts: [kitchen sink], classes: [sink]}
    - {texts: [stove], classes: [cooktop, appliance]}
    - {texts: [dishwasher], classes: [appliance]}
    - {texts: [air conditioner], classes: [appliance, vent]}
    - {texts: [cushion], classes: [cushion]}
    - {texts: [picture on the wall], classes: [picture]}
    - {texts: [rug], classes: [rug]}
    - {texts: [shelf], classes: [shelf, cabinet]}
    - {texts: [kitchen cabinet], classes: [cabinet]}
    - {texts: [countertop], classes: [countertop]}
    - {texts: [vase], classes: [vase, pot]}
    - {texts: [floor], classes: [floor]}
  near: [bed, washing machine, television, piano, bathtub, curtain, office printer, rocking horse, crib, bean bag]
  coloured: [red sofa, white sofa, yellow chair, black refrigerator, white piano, black cat]
  unrelated: [bicycle, dog, cat, person, guitar, backpack, suitcase, umbrella, fire extinguisher, teddy bear, car,
      elephant, traffic cone, treadmill, christmas tree, pizza, shoes, skateboard, vacuum cleaner, aquarium]

replica_apartment_b:
  <<: *apartment
  role: report

room:
  role: calibrate
  present:
    - {texts: [red cup, "Where is the RED mug?"], at: [red cup]}
    - {texts: [yellow cup], at: [yellow cup]}
    - {texts: [cups, cup on the table], at: [red cup, yellow cup]}
    - {texts: [table], at: [table]}
    - {texts: [chair], at: [chair]}
    - {texts: [sofa], at: [sofa]}
    - {texts: [something to sit on], at: [chair, sofa]}
    - {texts: [lamp, lamp near the sofa], at: [lamp]}
    - {texts: [teddy bear], at: [teddy bear]}
    - {texts: [bookcase], at: [bookcase]}
    - {texts: [door], at: [door]}
    - {texts: [plant], at: [plant]}
    - {texts: [TV], at: [television]}
    - {texts: [guitar, a musical instrument], at: [guitar]}
    - {texts: [picture above the table], at: [picture]}
    - {texts: [rug], at: [rug]}
  near: [cup on the sofa, violin, bed, laptop, dog, wine bottle, office chair, christmas tree]
  coloured: [blue cup, green cup, red book, red ball, yellow banana]
  unrelated: [refrigerator, bicycle, person, backpack, suitcase, umbrella, fire extinguisher, toilet, sink, keyboard,
      car, elephant, traffic cone, banana, microwave, pizza, shoes, skateboard, basketball, hammer]
