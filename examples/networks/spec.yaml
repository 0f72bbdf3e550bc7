# Four networks of other people's design, and PointNet with two kinds of symmetry, beside symsel's own.
name: networks
dataset:
  name: qm9
  targets: [cv]
  split: {train: 1000, val: 300, test: 500}
variants: [equivariant]
models:
  pointnet: pointnet.py:PointNet
  pointnet-augment: {module: pointnet.py:PointNet, symmetry: augment}
  pointnet-frames: {module: pointnet.py:PointNet, symmetry: frames}
  egnn: {module: egnn.py:EGNN, cutoff: 3, training: {learning_rate: 0.01}}
  e3nn: {module: stock_e3nn.py:StockE3nn, training: {learning_rate: 0.02}}
  nequip:
    module: stock_nequip.py:NequIP
    options: {num_layers: 2, num_features: 16, parity: false, per_type_energy_scales: 1.0, per_type_energy_shifts: 0.0}
    training: {learning_rate: 0.02}
training: {epochs: 20}
