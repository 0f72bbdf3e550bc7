dataset:
  name: generated
  generator: clusters
  targets: [O3, SO3, SO2]
  split: {train: 512, val: 256, test: 2000}
group: [O3, SO3, O2, SO2]
variants: [invariant, equivariant, plain]
model: {irreps: 16x0e + 16x1o, layers: 3}
