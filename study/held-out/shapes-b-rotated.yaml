dataset:
  name: modelnet40
  classes: [bathtub, bookshelf, car, cup, door, glass_box, lamp, monitor, piano, range_hood, stairs,
            tent, vase]
  points: 128
  rotate: SO3
  split: {train: 768, val: 256}
group: [SO3, SO2]
model: {irreps: 16x0e + 8x1o + 4x2e, layers: 2, samples: [16, 4], neighbours: [32, 15], radial: 4}
