# The paper's full protocol on rotated ModelNet40, sized for GPUs.
name: paper-modelnet40-rotated
dataset:
  name: modelnet40                        # the paper's split: 7,375 / 2,468 / 2,468
  points: 1024
  rotate: SO3
group: SO3
model: {family: rapidash, channels: 128, layers: 9, basis: 256, basis_hidden: 128, orientations: 8}
variants: [invariant, equivariant, augment, plain]
training:
  epochs: 250
  batch_size: 10
  optimiser: adamw
  learning_rate: 1e-3
  weight_decay: 1e-12
  schedule: cosine
  warmup: 0.06                            # 15 epochs
  clip: 0.5
  augmented: [invariant, equivariant, augment]
  augment_per: batch
  shift: 0.1
seeds: [0]
criteria:
  - error
  - calibration
  - conformal: {alpha: 0.1, trials: 100}
  - laplace
