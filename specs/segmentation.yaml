# Which part of a generated shape each point lies on. The shapes come in random poses.
name: segmentation
dataset: {name: parts, points: 256}       # add `inputs: [normal]` to give the models normals
group: O3
model:
  family: irreps
  irreps: 24x0e + 12x1o + 6x2e
  layers: 2
  samples: [64, 16]                       # two more layers lead back to all the points
  radial: 4
variants: [invariant, equivariant, augment, plain]
training: {epochs: 12, batch_size: 16}
