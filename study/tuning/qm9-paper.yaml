dataset:
  name: qm9
  targets: [mu, alpha, homo, lumo, cv]
  split: {train: 1024, val: 256, test: 2000}
group: O3
model: {irreps: 16x0e + 16x1o, layers: 3}
