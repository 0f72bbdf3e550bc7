dataset:
  name: modelnet40
  classes: [airplane, bench, bowl, cone, desk, flower_pot, keyboard, mantel, person, radio, sofa,
            table, tv_stand, xbox]
  points: 128
  rotate: none
  split: {train: 768, val: 256}
group: [SO3, SO2]
model: {irreps: 16x0e + 8x1o + 4x2e, layers: 2, samples: [16, 4], neighbours: [32, 15], radial: 4}
