# The paper's network on QM9, narrowed to laptop size.
name: qm9-rapidash
dataset:
  name: qm9
  targets: [mu, homo, cv]
  split: {train: 4000, val: 1000, test: 2000, seed: 42}
group: SO3
model: {family: rapidash, channels: 32, layers: 3, basis: 32, basis_hidden: 32, pooling: sum}
variants: [invariant, equivariant, augment, plain]
training:
  epochs: 15
  batch_size: 16
  augmented: [equivariant, augment]       # its grid makes `equivariant` only approximately so
seeds: [0]
criteria: [error, calibration, conformal, laplace]
