# The paper's QM9 comparison at laptop size: 20 trainings.
name: qm9
dataset:
  name: qm9
  targets: [mu, alpha, homo, lumo, cv]    # one model per target
  split: {train: 4000, val: 1000, test: 2000, seed: 42}
group: O3                                 # the symmetry on trial: O3, SO3 or a list
model:
  family: irreps
  irreps: 32x0e + 32x1o
  layers: 3
variants: [invariant, equivariant, augment, plain]
training: {epochs: 30, batch_size: 32}
seeds: [0]                                # with more, ties allow for the luck of a seed
criteria:                                 # 'symsel plugins' lists them, with their options
  - error
  - calibration
  - conformal: {alpha: 0.1, trials: 100}
  - laplace
