dataset:
  name: generated
  generator: tetrads
  targets: [O3, SO3, O2, SO2, none, broken]
  split: {train: 512, val: 256, test: 2000}
group: [O3, SO3, O2, SO2]
variants: [invariant, equivariant, plain]
model: {irreps: 16x0e + 16x1o, layers: 3}
