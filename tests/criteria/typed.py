"""Outcomes for every kind of target, from linear models whose weights are known."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from symsel import Field, Head, Outcome, Split
from symsel.core.irreps import SCALAR
from symsel.criteria.scoring import apply

KINDS = {
    "scalars": Field("y", irreps="2x0e"),
    "pseudoscalar": Field("y", irreps="1x0o"),
    "vector": Field("y", type="vector"),
    "pseudovector": Field("y", type="pseudovector"),
    "positions": Field("y", type="position", per_point=True),
    "tensor": Field("y", type="tensor"),
    "symmetric": Field("y", type="tensor", symmetric=True, per_point=True),
    "irreps": Field("y", irreps="1o + 2x0e + 1o + 2e"),
    "charges": Field("y", per_point=True),
}
SEGMENTS = Field("y", classes=tuple("abc"), per_point=True)
CHANNELS = 3


def applied(criterion, outcome):
    return {(score.name, score.split): score for score in apply(criterion, outcome)}


def tied_weight(target, weights):
    """The matrix of a head that has `(copies, channels)` weights for each irrep."""
    return np.hstack(
        [
            np.einsum("wkm,kc->wmc", block, weight).reshape(target.width, -1)
            for block, weight in zip(target.blocks.values(), weights, strict=True)
        ]
    )


def scalar_part(target):
    """The projection on what rotations and reflections leave as it is."""
    block = target.blocks.get(SCALAR, np.zeros((target.width, 1, 1)))[:, :, 0]
    return block @ block.T


def typed_outcome(target, *, tied, count=24, seed=0):
    rng = np.random.default_rng(seed)
    weight = tied_weight(
        target, [rng.normal(size=(block.shape[1], CHANNELS)) for block in target.blocks.values()]
    )
    bias = rng.normal(size=target.width)
    if tied:
        head = Head(weight, scalar_part(target) @ bias, equivariant=True)
    else:
        head = Head(rng.normal(size=(target.width, CHANNELS)), bias)
    allowed, splits = target.basis @ target.basis.T, []
    for _ in range(3):
        batch_index = np.arange(count).repeat(rng.integers(1, 4, count) if target.per_point else 1)
        features = rng.normal(size=(len(batch_index), head.weight.shape[1]))
        offset, noise = rng.normal(size=(2, len(batch_index), target.width)) @ allowed
        outputs = head(features) + offset
        targets = outputs @ allowed + 0.5 * noise
        splits.append(
            Split(
                ids=np.arange(len(batch_index)),
                targets=targets.argmax(axis=1) if target.classes else targets,
                outputs=outputs,
                features=features,
                offset=offset,
                structure_index=batch_index if target.per_point else None,
            )
        )
    return Outcome(*splits, head, target)


def in_another_frame(outcome, matrix):
    """The same model and data, with every quantity written in other axes."""
    target, head = outcome.target, outcome.head
    action, on_features = target.action(matrix[None])[0], np.eye(head.weight.shape[1])
    if head.equivariant:
        irreps = (replace(target, type=None, irreps=str(irrep)) for irrep in target.blocks)
        on_features = block_diag(
            *(np.kron(each.action(matrix[None])[0], np.eye(CHANNELS)) for each in irreps)
        )
    splits = {
        name: split.changed(
            features=split.features @ on_features.T,
            **{part: getattr(split, part) @ action.T for part in ("targets", "outputs", "offset")},
        )
        for name, split in outcome.splits.items()
    }
    weight = action @ head.weight @ on_features.T
    return outcome.changed(
        **splits, head=Head(weight, action @ head.bias, equivariant=head.equivariant)
    )
