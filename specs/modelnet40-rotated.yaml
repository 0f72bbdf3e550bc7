# The paper's comparison on shapes rotated at random, at laptop size.
# ModelNet40 is looked for under SYMSEL_DATA, and else downloaded.
name: modelnet40-rotated
dataset:
  name: modelnet40                        # the paper's split: 7,375 / 2,468 / 2,468
  points: 1024
  rotate: SO3                             # each shape gets one fixed rotation
group: SO3
model:
  family: irreps
  irreps: 32x0e + 16x1o + 8x2e
  layers: 3
  samples: [128, 16, 4]                   # the points that each layer keeps
  neighbours: [48, 32, 16]                # and how many each of those hears from
  radial: 4
  features: 128
variants: [invariant, equivariant, augment, plain]
training: {epochs: 20, batch_size: 32, weight_decay: 0.1}
seeds: [0]
criteria: [error, calibration, conformal, laplace]
