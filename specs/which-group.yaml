# Five targets of known symmetry. `symsel screen` names each one's group with no training.
name: which-group
dataset:
  name: generated
  targets: [O3, SO3, O2, SO2, none]       # each is named after its true group
  split: {train: 512, val: 256, test: 1000}
group: [O3, SO3, O2, SO2]
model: {irreps: 16x0e + 16x1o, layers: 3}
variants: [invariant, equivariant, plain]
training: {epochs: 40}                    # for `symsel run`, which checks the answer
