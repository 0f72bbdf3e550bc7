# A first look, in under a minute: four small models of the dipole moment on QM9.
name: quick
dataset:
  name: qm9
  targets: [mu]                           # also alpha, homo, lumo, gap, cv, u0 and more
  split: {train: 1000, val: 300, test: 500, seed: 42}
group: O3                                 # the symmetry on trial: O3, SO3 or a list
model:
  family: irreps
  irreps: 16x0e + 16x1o
  layers: 2
variants: [invariant, equivariant, augment, plain]
training: {epochs: 20, batch_size: 32}
seeds: [0]                                # with more, ties allow for the luck of a seed
criteria:                                 # 'symsel plugins' lists them, with their options
  - error
  - calibration
  - conformal: {alpha: 0.1, trials: 100}
  - laplace
