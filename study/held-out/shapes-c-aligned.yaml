dataset:
  name: modelnet40
  classes: [bed, bottle, chair, curtain, dresser, guitar, laptop, night_stand, plant, sink, stool,
            toilet, wardrobe]
  points: 128
  rotate: none
  split: {train: 768, val: 256}
group: [SO3, SO2]
model: {irreps: 16x0e + 8x1o + 4x2e, layers: 2, samples: [16, 4], neighbours: [32, 15], radial: 4}
