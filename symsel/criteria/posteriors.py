"""The Laplace posterior over a last layer's weights, for quantities and for classes."""

from functools import cache
from typing import Protocol

import numpy as np

from symsel import Outcome, Split
from symsel.core.examples import log_softmax
from symsel.criteria.calibration import gaussian_log_density
from symsel.criteria.coordinates import Array, free_block, head_blocks, invariant_mean
from symsel.criteria.curvature import Curvature, Full, Kronecker
from symsel.criteria.evidence import Evidence


class Posterior(Protocol):
    evidence: Evidence

    def predictive(self, split: Split, precision: float, variance: float) -> Array:
        """(n,) The log density of each label, with the weights integrated out."""


def training_fit(outcome: Outcome, variance: float) -> Array:
    """(n,) The log likelihood of each training label, at the trained weights."""
    train = outcome.train
    if outcome.task == "classification":
        return train.log_probabilities[np.arange(len(train)), train.targets]
    return gaussian_log_density((train.targets - train.outputs) @ outcome.target.basis, variance)


def misfit(outcome: Outcome) -> tuple[float, int]:
    """As `Evidence` has it, with the number of Gaussian densities in the likelihood."""
    if outcome.task == "classification":
        return -2 * training_fit(outcome, 1).sum(), 0
    residuals = (outcome.train.targets - outcome.train.outputs) @ outcome.target.basis
    return np.sum(residuals**2), residuals.size


class QuantityPosterior:
    """Exact, since the likelihood is Gaussian. Its precision has a block for each copy."""

    def __init__(self, outcome: Outcome, *, centre_bias: bool) -> None:
        train, head, target = outcome.train, outcome.head, outcome.target
        self._blocks = {block: Kronecker(block.design(train)) for block in head_blocks(outcome)}
        bias = (head.bias - centre_bias * invariant_mean(target, train)) @ target.basis
        weights = sum(np.sum(block.weights(head.weight) ** 2) for block in self._blocks)
        self.evidence = Evidence(self._volume, float(weights + bias @ bias), *misfit(outcome))

    def _volume(self, ridges: Array) -> Array:
        volumes = [block.copies * each.volume(ridges) for block, each in self._blocks.items()]
        return np.sum(volumes, axis=0)

    def predictive(self, split: Split, precision: float, variance: float) -> Array:
        densities = np.zeros(len(split))
        for block, curvature in self._blocks.items():
            shape = len(split), block.components, -1
            rows = curvature.whitened(block.design(split), variance * precision).reshape(shape)
            # Components share weights and so covary; their variances alone change with the frame.
            covariances = variance * (np.eye(block.components) + rows @ rows.mT)
            residuals = block.coordinates(split.targets - split.outputs).reshape(shape)
            squares = np.sum(residuals * np.linalg.solve(covariances, residuals), axis=(1, 2))
            volumes = np.linalg.slogdet(2 * np.pi * covariances).logabsdet
            densities -= 0.5 * (squares + block.copies * volumes)
        return densities


class ClassPosterior:
    def __init__(self, outcome: Outcome, *, factored: bool) -> None:
        train, head = outcome.train, outcome.head
        self._design = free_block(np.eye(len(head.bias))).design
        self._curvature: Curvature = (Kronecker if factored else Full)(
            self._design(train), np.exp(train.log_probabilities)
        )
        squared_weights = float(np.sum(head.weight**2) + np.sum(head.bias**2))
        self.evidence = Evidence(self._curvature.volume, squared_weights, *misfit(outcome))
        self._variances = cache(self._curvature.variances)

    def predictive(self, split: Split, precision: float, variance: float) -> Array:
        """By the probit approximation."""
        variances = self._variances(precision)(self._design(split))
        probit = split.outputs / np.sqrt(1 + np.pi / 8 * variances)
        return log_softmax(probit)[np.arange(len(split)), split.targets]
