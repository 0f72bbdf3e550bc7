name: kept
dataset:
  path: molecules.xyz
  targets: [{size: {unit: Å, extensive: false}}, kind]
  split: {val: 20, test: 20, by: parent}
model: {irreps: 4x0e + 2x1o, layers: 2, radial: 3, features: 4}
variants: [equivariant, plain]
training: {epochs: 20, batch_size: 10}
criteria: [error, calibration, conformal: {alpha: 0.3}, laplace]
draws: 2
