# Letters as 2D point sets, under the groups of the plane.
name: letters
dataset:
  name: letters
  targets:
    - reflected                           # its group is SO2
    - up                                  # O2: a vector of two components
    - cos4                                # D4: four rotations and four mirror lines
  split: {train: 512, val: 256, test: 500}
group: [O2, SO2, D4, C4]
model: {irreps: 16x0e + 16x1o, radial: 4, features: 32, samples: [12, 6, 3], neighbours: [12, 12, 6]}
variants: [equivariant]
training: {epochs: 20}
