"""Small, seeded inputs for tests."""

import csv

import numpy as np

from symsel import Head, Outcome, Split
from symsel.data.qm9 import ATOMIC_NUMBERS, COLUMNS
from symsel.data.structures import Structures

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
training: {epochs: 6, batch_size: 20}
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
    return Outcome(train, val, test, Head([[1.0]], [0.0]), unit)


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
