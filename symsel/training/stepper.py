"""One training step: loss, gradients, optimisers and the learning-rate schedule."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from symsel.core.fields import NO_CLASS
from symsel.models.batches import Batch
from symsel.models.network import Network
from symsel.training.muon import Muon
from symsel.training.processor import fast_products
from symsel.training.recipe import USUAL_EPOCHS, Recipe

REGRESSION_LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "huber": lambda sizes: functional.smooth_l1_loss(
        sizes, torch.zeros_like(sizes), reduction="none", beta=0.1
    ),
    "l1": lambda sizes: sizes,
    "l2": torch.square,
}
"""Of the size of an error, which no rotation changes."""
BETAS_BESIDE_MUON = (0.9, 0.99)


class Stepper:
    def __init__(self, network: Network, recipe: Recipe, *, steps_per_epoch: int) -> None:
        self.network, self.recipe, self.steps_per_epoch = network, recipe, steps_per_epoch
        self.total_steps, self.steps_taken = steps_per_epoch * recipe.epochs, 0
        self.optimisers = _optimisers(network, recipe)

    def step(self, batch: Batch, targets: Tensor) -> Tensor:
        """Learn from a batch of standard values or class indices, for each structure or each point.

        NaN and `NO_CLASS` are missing labels. The loss stays on the device.
        """
        if self.steps_taken == 0:
            self.network.calibrate(batch)
        regression = targets.is_floating_point()
        labelled = targets[..., 0].isfinite() if regression else targets != NO_CLASS
        labelled = labelled & batch.real if labelled.ndim == 2 else labelled
        shares = labelled / labelled.sum().clamp(min=1)
        loss = targets.new_zeros((), dtype=self.network.head.weight.dtype)
        with fast_products():
            for rows, part in batch.parts(self.network.structures_at_once(batch)):
                share = (self._losses(self.network(part), targets[rows]) * shares[rows]).sum()
                share.backward()
                loss += share.detach()
        if self.recipe.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip, foreach=True)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.learning_rate
            optimiser.step()
            optimiser.zero_grad()
        self.steps_taken += 1
        return loss

    def _losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """One for each structure or point. Those of missing labels are finite, and not counted."""
        if not targets.is_floating_point():
            return -outputs.log_softmax(-1).gather(-1, targets.clamp(min=0)[..., None])[..., 0]
        sizes = (outputs - targets.nan_to_num()).norm(dim=-1) / math.sqrt(targets.shape[-1])
        return REGRESSION_LOSSES[self.recipe.loss](sizes)

    @property
    def learning_rate(self) -> float:
        recipe = self.recipe
        if recipe.schedule == "cosine":
            epoch = self.steps_taken // self.steps_per_epoch
            rising = min((epoch + 1) / max(round(recipe.warmup * recipe.epochs), 1), 1)
            return (
                recipe.learning_rate * rising * (1 + math.cos(math.pi * epoch / recipe.epochs)) / 2
            )
        if recipe.schedule == "wsd":
            rising = (self.steps_taken + 1) / max(
                recipe.warmup * USUAL_EPOCHS * self.steps_per_epoch, 1
            )
            decay_steps = self.total_steps - recipe.stable_epochs * self.steps_per_epoch
            falling = (self.total_steps - self.steps_taken) / (decay_steps + 1)
            return recipe.learning_rate * min(rising, 1, falling)
        warmup_steps = max(recipe.warmup * self.total_steps, 1)
        rising = (self.steps_taken + 1) / warmup_steps
        falling = (self.total_steps - self.steps_taken) / (self.total_steps - warmup_steps + 1)
        return recipe.learning_rate * min(rising, falling)


def _optimisers(network: Network, recipe: Recipe) -> list[torch.optim.Optimizer]:
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "adamw":
        return [torch.optim.AdamW(network.parameters(), lr=rate, weight_decay=decay, fused=True)]

    def rest(taken: list[nn.Parameter]) -> list[nn.Parameter]:
        known = set(taken)
        return [weight for weight in network.parameters() if weight not in known]

    if recipe.optimiser == "adam":
        linear = [weight for weight in network.parameters() if weight.ndim > 1]
        groups: list[dict[str, Any]] = [
            {"params": linear, "weight_decay": decay},
            {"params": rest(linear)},
        ]
        return [torch.optim.Adam(groups, lr=rate, fused=True)]
    matrices = network.hidden_matrices()
    return [
        torch.optim.AdamW(
            rest(matrices), lr=rate, betas=BETAS_BESIDE_MUON, weight_decay=decay, fused=True
        ),
        *([Muon(matrices, lr=rate, weight_decay=decay)] if matrices else []),
    ]
