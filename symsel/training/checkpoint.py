"""All that a training needs to go on as if it had never stopped, as plain arrays."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

from symsel.training.stepper import Stepper


@dataclass
class History:
    train_loss: list[float] = field(default_factory=list)
    val_error: list[float] = field(default_factory=list)
    """These two after each epoch. The second is the mean absolute error, or the error rate."""
    seconds: float = 0.0
    cpu_seconds: float = 0.0


@dataclass(eq=False)
class Position:
    """Where a training is, beyond its weights and optimisers."""

    history: History
    streams: list[Mapping[str, Any]]
    """The random state as this epoch began, from which its batches can be drawn again."""
    epoch_loss: torch.Tensor


def snapshot(stepper: Stepper, position: Position) -> dict[str, Any]:
    device = position.epoch_loss.device
    tensors = {f"network/{name}": value for name, value in stepper.network.state_dict().items()}
    for place, optimiser in enumerate(stepper.optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{place}/{index}/{name}": value for name, value in state.items()}
    # A plugin's network may use dropout.
    tensors |= {"loss": position.epoch_loss, "random": torch.get_rng_state()}
    if device.type == "cuda":
        tensors["cuda_random"] = torch.cuda.get_rng_state(device)
    state = asdict(position.history), position.streams, stepper.steps_taken
    copies = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    return {
        "tensors": np.frombuffer(save(copies), np.uint8),
        "state": json.dumps(state),
        "val_error": np.array(position.history.val_error),
    }


def restore(stepper: Stepper, arrays: Mapping[str, Any], device: str) -> Position:
    tensors = load(arrays["tensors"].tobytes())
    history, streams, stepper.steps_taken = json.loads(str(arrays["state"]))

    def within(prefix: str) -> dict[str, torch.Tensor]:
        names = (name for name in tensors if name.startswith(prefix))
        return {name.removeprefix(prefix): tensors[name].clone() for name in names}

    stepper.network.load_state_dict(within("network/"))
    for place, optimiser in enumerate(stepper.optimisers):
        indices = {name.partition("/")[0] for name in within(f"{place}/")}
        state = {int(index): within(f"{place}/{index}/") for index in indices}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    torch.set_rng_state(tensors["random"])
    if "cuda_random" in tensors and torch.device(device).type == "cuda":
        torch.cuda.set_rng_state(tensors["cuda_random"], device)
    return Position(History(**history), streams, tensors["loss"].to(device, copy=True))
