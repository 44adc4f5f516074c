# What benchmarks/queries.py asks. The lists are model-labelled from the recordings' images, and were fixed before
# any query was run. The first ten absent texts of each list are near misses: something much like them is there.

apartment:
  # text: the classes of truth.npz that a right first match lies on
  present:
    refrigerator: [refrigerator]
    Where is the fridge?: [refrigerator]
    sofa: [sofa]
    chair: [chair]
    chairs: [chair]
    something to sit on: [chair, sofa, stool]
    table: [table]
    coffee table: [table]
    desk: [table]
    potted plant: [plant, pot]
    lamp: [lamp]
    door: [door]
    window: [window, blinds]
    kitchen sink: [sink]
    stove: [cooktop, appliance]
    dishwasher: [appliance]
    air conditioner: [appliance, vent]
    cushion: [cushion]
    picture on the wall: [picture]
    rug: [rug]
    shelf: [shelf, cabinet]
    kitchen cabinet: [cabinet]
    countertop: [countertop]
    vase: [vase, pot]
    floor: [floor]
  absent: [bed, washing machine, television, piano, bathtub, curtain, office printer, rocking horse, crib, bean bag,
           bicycle, dog, cat, person, guitar, backpack, suitcase, umbrella, fire extinguisher, teddy bear,
           car, elephant, traffic cone, treadmill, christmas tree, pizza, shoes, skateboard, vacuum cleaner, aquarium]

desk:
  # Two errors were put right later, from the images: a teddy bear, listed as absent, sits under the desk's edge, and
  # there is a second sheet of paper.
  # text: places, as x, y, z and a radius, in the frame of the recorded poses
  present:
    keyboard: [[0.72, 0.96, 0.81, 0.25]]
    computer monitor: &monitors [[0.46, 0.96, 1.12, 0.3], [0.06, 0.94, 1.2, 0.3], [0.53, 1.42, 1.05, 0.3]]
    Where are the screens?: *monitors
    computer mouse: [[0.61, 1.24, 0.83, 0.12]]
    cup: &cup [[0.5, 0.69, 0.83, 0.12]]
    something to drink from: *cup
    book: &books [[0.37, 0.13, 0.8, 0.2], [0.06, 0.09, 0.84, 0.2], [-0.2, -0.11, 0.81, 0.2]]
    blue book: *books
    telephone: [[0.35, 0.37, 0.83, 0.18]]
    office chair: [[-1.27, -0.42, 0.7, 0.5]]
    person: [[-0.9, 0.7, 1.05, 0.5]]
    game controller: [[0.86, 0.15, 0.81, 0.15]]
    pens: [[0.58, 0.57, 0.87, 0.15]]
    sheet of paper: [[0.83, 0.7, 0.78, 0.3], [0.88, 1.42, 0.78, 0.3]]
    cables: [[-0.08, 0.5, 0.81, 0.3], [0.8, 0.35, 0.8, 0.2]]
  absent: [piano, microwave, wine glass, typewriter, sofa, bed, remote control, desk lamp, refrigerator, teapot,
           banana, dog, cat, bicycle, guitar, potted plant, umbrella, fire extinguisher, toilet,
           car, elephant, traffic cone, sink, christmas tree, pizza, shoes, skateboard, basketball, hammer]

room:
  # text: the objects of demo/room.json that a right first match lies in
  present:
    red cup: [red cup]
    yellow cup: [yellow cup]
    Where is the RED mug?: [red cup]
    cups: [red cup, yellow cup]
    cup on the table: [red cup, yellow cup]
    table: [table]
    chair: [chair]
    sofa: [sofa]
    something to sit on: [chair, sofa]
    lamp: [lamp]
    lamp near the sofa: [lamp]
    teddy bear: [teddy bear]
    bookcase: [bookcase]
    door: [door]
    plant: [plant]
    TV: [television]
    guitar: [guitar]
    a musical instrument: [guitar]
    picture above the table: [picture]
    rug: [rug]
  absent: [blue cup, green cup, cup on the sofa, violin, bed, laptop, dog, wine bottle, office chair, christmas tree,
           refrigerator, bicycle, person, backpack, suitcase, umbrella, fire extinguisher, toilet, sink, keyboard,
           car, elephant, traffic cone, banana, microwave, pizza, shoes, skateboard, basketball, hammer]
