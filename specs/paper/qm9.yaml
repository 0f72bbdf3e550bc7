# The paper's full protocol on QM9: 20 trainings, sized for GPUs.
name: paper-qm9
dataset:
  name: qm9
  targets: [mu, alpha, homo, lumo, cv]
  split: {train: 110000, val: 10000, test: 10831, seed: 42}
group: SO3
model:
  family: rapidash
  channels: 256
  layers: 7
  basis: 256
  basis_hidden: 128
  orientations: 8
  pooling: sum
variants: [invariant, equivariant, augment, plain]
training:
  epochs: 300
  batch_size: 96
  optimiser: adam
  learning_rate: 5e-4
  weight_decay: 1e-10
  schedule: cosine
  warmup: 0.167                           # 50 epochs
  clip: 0.5
  loss: l1
  baseline: mean
  augmented: [invariant, equivariant, augment]
seeds: [0]
criteria:
  - error
  - calibration
  - conformal: {alpha: 0.1, trials: 100}
  # The paper's form; a bare `laplace` fits the noise. The noise is in the target's unit, and
  # the paper had homo and lumo in eV: for those two, its own setting is `noise: 1000`.
  - laplace: {noise: 1.0, centre_bias: false}
