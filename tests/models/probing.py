"""Asking how a network answers to moved structures."""

from dataclasses import replace

import numpy as np

from symsel.data.problem import DataShape
from symsel.symmetry.groups import GROUPS
from symsel.training.model import Model, features_of


def cloud_shape(points, outputs=5):
    return DataShape((0,), False, points, outputs, smallest=points, largest=points)


def batcher(network, structures, elements=None):
    shape = DataShape(elements or tuple(sorted(structures.present)), False, 1)
    return Model(network, shape, None, 64).batcher(structures)


def outputs(network, structures, elements=None):
    values = network.head(features_of(network, batcher(network, structures, elements), 64)).detach()
    assert values.isfinite().all()
    return values


def movement(network, structures, moved):
    before = outputs(network, structures)
    assert before.std(0).max() > 1e-3
    return ((outputs(network, moved) - before).abs().max() / before.abs().max()).item()


def rotated(structures, group):
    return structures.transformed(GROUPS[group].sample(len(structures), np.random.default_rng(1)))


def reflected(structures):
    return replace(structures, positions=structures.positions * [1, 1, -1])


def shuffled(structures):
    order = np.lexsort(
        [np.random.default_rng(0).random(len(structures.batch_index)), structures.batch_index]
    )
    return replace(
        structures, elements=structures.elements[order], positions=structures.positions[order]
    )
