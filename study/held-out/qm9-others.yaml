dataset:
  name: qm9
  targets: [gap, r2, zpve, u0]
  split: {train: 1024, val: 256, test: 2000}
group: O3
model: {irreps: 16x0e + 16x1o, layers: 3}
