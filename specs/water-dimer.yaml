# The dipole and the polarisability of the water dimer, from 500 frames.
# The data is example/water_dimer of github.com/dilkins/TENSOAP, with no lattices.
name: water-dimer
dataset:
  path: $SYMSEL_DATA/labelled/water_tensors/dimer.xyz.gz
  targets:
    - mu: {type: vector, extensive: true}
    - alpha: {type: tensor, extensive: true}
  split: {train: 500, val: 200, test: 200}
group: O3
model:
  family: irreps
  irreps: 16x0e + 16x1o + 8x2e
  layers: 4
  cutoff: 10                              # the molecules polarise each other from afar
  radial: 4
variants: [invariant, equivariant, augment, plain]
training: {epochs: 100, batch_size: 20, learning_rate: 0.05, weight_decay: 0}
