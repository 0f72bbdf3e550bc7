# Where a runner's 31 joints are 30 frames later. Does it help to know which way is up?
# The data is subject 9 of CMU's motion capture, split as in github.com/hanjq17/EGHN.
name: motion
dataset:
  path:
    train: $SYMSEL_DATA/labelled/mocap_run/train.npz
    val: $SYMSEL_DATA/labelled/mocap_run/val.npz
    test: $SYMSEL_DATA/labelled/mocap_run/test.npz
  inputs: [point_number, {vel: {type: vector}}]    # point_number says which joint it is
  targets:
    - target: {type: position}
group: [O3, O2]
axis: y
model:
  family: irreps
  irreps: 32x0e + 32x1o
  layers: 2
  cutoff: 40
variants: [invariant, equivariant, augment, plain]
training: {epochs: 60, batch_size: 10}
seeds: [0, 1, 2]
