"""One training step: loss, gradients, optimisers and the learning-rate schedule."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from symsel.data.batches import Batch
from symsel.models.network import Network
from symsel.training.muon import Muon
from symsel.training.recipe import Recipe

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "huber": partial(functional.smooth_l1_loss, beta=0.1),
    "l1": functional.l1_loss,
    "l2": functional.mse_loss,
}
ADAM_BETAS = (0.9, 0.99)


class Stepper:
    def __init__(self, network: Network, recipe: Recipe, *, total_steps: int) -> None:
        self.network, self.recipe, self.total_steps = network, recipe, total_steps
        self.steps_taken = 0
        matrices = network.hidden_matrices() if recipe.optimiser == "muon" else []
        in_muon = set(matrices)
        others = [weight for weight in network.parameters() if weight not in in_muon]
        rate, decay = recipe.learning_rate, recipe.weight_decay
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, lr=rate, betas=ADAM_BETAS, weight_decay=decay, fused=True)
        ]
        if matrices:
            self.optimisers.append(Muon(matrices, lr=rate, weight_decay=decay))

    def step(self, batch: Batch, targets: Tensor) -> Tensor:
        """Learn from one batch. The loss stays on the device."""
        loss = LOSSES[self.recipe.loss](self.network(batch), targets)
        loss.backward()
        rate = self._learning_rate()
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
            optimiser.zero_grad()
        self.steps_taken += 1
        return loss.detach()

    def _learning_rate(self) -> float:
        warmup_steps = max(self.recipe.warmup * self.total_steps, 1)
        rising = (self.steps_taken + 1) / warmup_steps
        falling = (self.total_steps - self.steps_taken) / (self.total_steps - warmup_steps + 1)
        return self.recipe.learning_rate * min(rising, falling)
