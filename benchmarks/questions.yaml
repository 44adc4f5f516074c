# 100 questions as people type them, for benchmarks/queries.py. Their answers are model-labelled, and were fixed before
# they were asked. Under `things`, the right first match is that of a text in queries.yaml. Under `places`, its position
# lies in a box: least x and y, then greatest. `nothing` is rightly not seen.

room:
  things:
    red cup: ["where's my red mug?", can you find the red cup on the table, not the yellow cup, bring me the red cup please,
        "a cup, but not the yellow one", the red cup in the living room]
    yellow cup: ["Is there a yellow cup on the table?", the cup that isn't red, "where did I leave my yellow mug?"]
    sofa: [go to the couch, the biggest thing to sit on, "wo ist das Sofa?", I want somewhere to lie down]
    guitar: [la guitare, "have you seen my guitar?", a guitar or a piano, 吉他]
    lamp: [the lamp closest to the sofa, the tallest lamp, the lamp behind the sofa]
    TV: ["do we have a TV?", something to watch films on]
    teddy bear: [the teddy bear next to the lamp, find the stuffed animal]
    picture above the table: [the painting on the wall]
    chair: [the chair next to the table, a wooden chair, the chair nearest the door]
  counts: {"how many cups are there?": 2, count the chairs: 2, "How many guitars do you see?": 1,
      how many red cups are on the table: 1}
  nothing: [my blue mug, the cup on the floor, the guitar under the table, the lamp in the bathroom,
      the cup nearest the refrigerator, the cup that is not on the table, go to the garage, "is there a dog on the sofa?"]

hololens_office:
  things:
    backpack: ["where is my backpack?", the backpack on the sofa, "what is on the sofa?", the bag on the couch]
    sofa: [take me to the sofa, the sofa near the plant, el sofá]
    coffee machine: [something to make coffee with, the coffee machine near the sink, Kaffeemaschine]
    fruit basket: [the fruit on the table, I need something to eat]
    dining table: [the longest table, the table with the fruit on it]
    round table: [the round table, the table nearest the foosball table]
    sink: [somewhere to wash my hands, the sink to the left of the coffee machine]
    cardboard box: [the cardboard box on the floor]
    black door: [the black door closest to the sofa, the second door]
    potted plant: [the biggest plant, the plant farthest from the sink]
    radiator: ["are there any radiators?"]
    red crate: [the red crate on the table]
  counts: {"how many sofas are there?": 1, how many coffee machines: 1, how many backpacks are there: 1}
  nothing: [my red mug, the backpack on the table, the coffee machine on the floor, the plant in the bedroom,
      the fruit basket on the sofa, not the black chair near the piano, the sofa under the table]

replica_apartment_b:
  things:
    refrigerator: [the fridge in the kitchen, "which room is the fridge in?", somewhere to keep milk cold]
    sofa: [the sofa in the living room, the couch under the window]
    cushion: [the cushions on the sofa]
    chair: [a chair in the dining room, the nearest chair, the chair closest to the sofa]
    lamp: [the lamp near the armchair]
  places:
    - {in: [-1.9, -2.6, 2.2, 2.0], texts: [go to the kitchen, "where is the kitchen?", the room with the fridge, Küche]}
    - {in: [-1.9, -9.9, 2.5, -5.0], texts: [living room, take me to the lounge, the room with the sofa]}
    - {in: [-1.9, -5.5, 2.0, -2.0], texts: [the dining room]}
    - {in: [1.8, -0.7, 4.6, 1.0], texts: [go to the bathroom]}
    - {in: [1.9, -4.4, 5.2, -0.5], texts: [the office]}
  counts: {how many refrigerators are there: 1}
  nothing: [lamp in the bedroom, the sofa in the kitchen, the fridge in the living room, go to the bedroom]
