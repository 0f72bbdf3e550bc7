# The Born effective charge of each atom in cells of SiO2: a tensor that is not symmetric.
# The data is scripts/2.ParseQE/SiO2 of github.com/mir-group/allegro-pol.
name: born-charges
dataset:
  path: $SYMSEL_DATA/labelled/born_charges/SiO2.xyz.gz
  targets:
    - born_charge: {type: tensor, unit: e}
  split: {val: 0.2, test: 0.2}
group: O3
model:
  family: irreps
  irreps: 32x0e + 16x1o + 8x2e
  layers: 2
  cutoff: 4
variants: [invariant, equivariant, augment, plain]
training: {epochs: 30, batch_size: 2}
