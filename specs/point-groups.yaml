# Five targets with the symmetry of a finite group, each tried under larger and smaller groups too.
name: point-groups
dataset:
  name: generated
  targets: [C2, C3v, C4, D4h, Oh]         # each is named after its true group
  split: {train: 512, val: 256, test: 1000}
group: [C1, C2, C3, C3v, C4, D4, D4h, Td, O, Oh, O2, O3]
model: {irreps: 16x0e + 16x1o, layers: 2, radial: 4, features: 32}
variants: [equivariant]
training: {epochs: 30}
seeds: [0, 1]
criteria: [error]
