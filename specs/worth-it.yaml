# Is equivariance worth its cost? Error against data, for the dipole moment on QM9.
name: worth-it
dataset:
  name: qm9
  targets: [mu]
  split: {train: [250, 500, 1000, 2000], val: 1000, test: 1000}
group: O3
model: {irreps: 16x0e + 16x1o, layers: 3}
training: {epochs: 30}
criteria: [error]
