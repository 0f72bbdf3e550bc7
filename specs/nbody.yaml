# Where five charged particles will be, from their positions, velocities and charges.
name: nbody
dataset: {name: nbody}                    # simulated on first use, by EGNN's protocol
group: O3
model:
  family: irreps
  irreps: 32x0e + 32x1o
  layers: 4
  cutoff: 30                              # Coulomb forces reach every particle
  radial: 24
variants: [invariant, equivariant, augment, plain]
training: {epochs: 60, batch_size: 50}
