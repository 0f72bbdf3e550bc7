"""Small, seeded inputs for tests."""

import csv
from dataclasses import replace

import h5py
import numpy as np

from symsel import Field, Head, Outcome, Split
from symsel.core.structures import Structures
from symsel.data.builtin.qm9 import ATOMIC_NUMBERS, COLUMNS

ELEMENTS = (1, 6, 8)
TINY_SPEC = """\
name: tiny
dataset:
  name: qm9
  path: molecules.csv
  targets: [mu]
  split: {train: 120, val: 40, test: 40}
model: {irreps: 8x0e + 4x1o, layers: 2, features: 8}
variants: [invariant, equivariant]
training: {epochs: 15, batch_size: 20}
"""


def molecules(count, seed=0, sizes=(3, 9)):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(*sizes, size=count)
    elements = rng.choice(ELEMENTS, sizes.sum()).astype(np.uint8)
    ids = np.arange(1, count + 1).astype(str)
    return Structures(ids, sizes, elements, rng.normal(size=(sizes.sum(), 3)))


def gyration(structures):
    """A label that ignores O(3) and that composition does not give away."""
    squares = (structures.centred().positions ** 2).sum(axis=1)
    return np.sqrt(np.add.reduceat(squares, structures.starts) / structures.sizes)


def write_qm9(file, structures, labels):
    """A file laid out as qm9pack's are, with `labels` in every target's column."""
    symbols = {number: symbol for symbol, number in ATOMIC_NUMBERS.items()}
    with file.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["Index", "Elements", "XYZ_Ang", *COLUMNS])
        for row, label in enumerate(labels):
            one = structures.select(np.array([row]))
            names = [symbols[number] for number in one.elements]
            writer.writerow([one.ids[0], names, one.positions.tolist(), *[label] * len(COLUMNS)])


def write_tiny_spec(folder, labels=gyration):
    structures = molecules(200)
    write_qm9(folder / "molecules.csv", structures, labels(structures))
    (folder / "spec.yaml").write_text(TINY_SPEC)
    return folder / "spec.yaml"


def outcome_of(residuals, unit=""):
    """An outcome with the given train, val and test residuals."""
    train, val, test = (
        Split(
            ids=np.arange(len(errors)),
            targets=errors,
            outputs=np.zeros(len(errors)),
            features=np.zeros((len(errors), 1)),
            offset=np.zeros(len(errors)),
        )
        for errors in residuals
    )
    return Outcome(train, val, test, Head([[1.0]], [0.0]), Field("y", unit))


def linear_outcome(seed, sizes=(300, 200, 200), width=6, noise=0.3, scale=1.0, shift=0.0):
    """A linear model of fixed targets. Its own errors follow `seed`; the targets do not."""
    shared, own = np.random.default_rng(0), np.random.default_rng([seed, 1])
    head = Head(scale * shared.normal(size=(1, width)), [scale * 0.5 + shift])
    splits = []
    for size in sizes:
        truth, offset = shared.normal(size=(size, width)), scale * shared.normal(size=(size, 1))
        features = truth + noise * own.normal(size=truth.shape)
        splits.append(
            Split(
                ids=np.arange(size),
                targets=head(truth) + offset,
                outputs=head(features) + offset,
                features=features,
                offset=offset,
            )
        )
    return Outcome(*splits, head)


def scores_of(criterion, outcome):
    return {(score.name, score.split): score for score in criterion.score(outcome)}


def class_outcome(logits, targets):
    """An outcome with the given train, val and test logits, which are its features too."""
    splits = (
        Split(ids=np.arange(len(y)), targets=y, outputs=z, features=z, offset=np.zeros_like(z))
        for z, y in zip(np.asarray(logits, dtype=float), targets, strict=True)
    )
    classes = np.shape(logits)[-1]
    return Outcome(*splits, Head(np.eye(classes), np.zeros(classes)))


def classifier_outcome(seed, size=200, width=5, classes=4, noise=0.5):
    """A linear classifier of fixed labels. Its own errors follow `seed`; the labels do not."""
    shared, own = np.random.default_rng(0), np.random.default_rng([seed, 1])
    head = Head(shared.normal(size=(classes, width)), shared.normal(size=classes))
    splits = []
    for _ in range(3):
        truth = shared.normal(size=(size, width))
        labels = (head(truth) + shared.gumbel(size=(size, classes))).argmax(axis=1)
        features = truth + noise * own.normal(size=truth.shape)
        zeros = np.zeros((size, classes))
        splits.append(
            Split(
                ids=np.arange(size),
                targets=labels,
                outputs=head(features),
                features=features,
                offset=zeros,
            )
        )
    return Outcome(*splits, head)


def clouds_of(positions):
    count, points, _ = positions.shape
    elements = np.zeros(count * points, np.uint8)
    return Structures(
        np.arange(count).astype(str), np.full(count, points), elements, positions.reshape(-1, 3)
    )


def gridded_clouds(count=6, points=256, seed=0):
    """Flat faces on a coarse grid, as scans are: full of tied distances and repeated points."""
    rng = np.random.default_rng(seed)
    positions = rng.integers(-12, 13, size=(count, points, 3)) / 16
    positions[:, ::2, 2] = positions[:, 1::2, 0] = 0.5
    return clouds_of(positions)


def write_modelnet(folder, counts=(120, 30), points=48, names=("ball", "disc", "rod")):
    """Three kinds of blob, laid out as the HDF5 ModelNet40 is."""
    rng, extents = np.random.default_rng(0), np.array([[1, 1, 1], [1, 1, 0.1], [0.1, 0.1, 1]])
    folder.mkdir(parents=True)
    (folder / "shape_names.txt").write_text("\n".join(names))
    for split, count in zip(("train", "test"), counts, strict=True):
        labels = np.arange(count) % 3
        with h5py.File(folder / f"ply_data_{split}0.h5", "w") as file:
            file["data"] = rng.normal(size=(count, points, 3)) * extents[labels, None] + 7
            file["label"] = labels[:, None].astype(np.uint8)
    return folder


def crystals(count, seed=0, sizes=(2, 6), repeats=(True, True, True)):
    """Skewed cells, shorter than any usual cut-off."""
    rng, atoms = np.random.default_rng(seed), molecules(count, seed, sizes)
    cells = (np.eye(3) + rng.uniform(-0.3, 0.3, (count, 3, 3))) * 2 * np.cbrt(sizes[1])
    positions = np.einsum(
        "pv,pvx->px", rng.random((atoms.sizes.sum(), 3)), cells[atoms.batch_index]
    )
    return replace(atoms, positions=positions, cells=cells * np.array(repeats)[:, None])


def structures_of(frames):
    """From ASE's objects, by no code of symsel's."""
    return Structures(
        np.arange(len(frames)).astype(str),
        np.array([len(atoms) for atoms in frames]),
        np.concatenate([atoms.numbers for atoms in frames]).astype(np.uint8),
        np.concatenate([atoms.positions for atoms in frames]),
        np.array([atoms.cell.array * atoms.pbc[:, None] for atoms in frames]),
    )


def labelled_frames(structures, **keys):
    frames = structures.to_atoms()
    for row, atoms in enumerate(frames):
        atoms.info = {key: values[row] for key, values in keys.items()}
    return frames
