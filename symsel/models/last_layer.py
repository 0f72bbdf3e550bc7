"""Finding a module's last linear layer, and its input for each example.

The layer may act on examples, or on atoms whose results are then scaled and summed. Two backward
passes through that tail tell which example each of its rows goes to, and with what factor.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle


class NoLastLayerError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class LastLayer:
    module: nn.Module
    weight: Tensor
    """(outputs, inputs), in float64."""
    bias: Tensor

    @classmethod
    def find(
        cls, model: nn.Module, run: Callable[[], Tensor], named: nn.Module | None
    ) -> "LastLayer":
        """Of the modules with weights of their own, the last to be called that is affine."""
        calls: list[tuple[nn.Module, Tensor, Tensor]] = []

        def note(module: nn.Module, inputs: tuple[object, ...], output: object) -> None:
            if inputs and isinstance(inputs[0], Tensor) and isinstance(output, Tensor):
                calls.append((module, inputs[0].detach().clone(), output.detach().clone()))

        if isinstance(model, torch.jit.ScriptModule):
            raise NoLastLayerError("the layers of a TorchScript module cannot be watched")
        if any(weight.is_inference() for weight in model.parameters()):
            raise NoLastLayerError("the model was made in inference mode")
        with ExitStack() as hooks:
            for module in [named] if named is not None else filter(_has_weights, model.modules()):
                hooks.enter_context(module.register_forward_hook(note))
            width = run().shape[1]
        for module, inputs, output in reversed(calls):
            # A learned rescaling of the output is affine too, but has no features to speak of.
            fits = inputs.is_floating_point() and inputs.ndim > 1 and inputs.shape[-1] > 1
            if (
                fits
                and output.shape[-1:] == (width,)
                and (layer := cls._probe(module, inputs, output))
            ):
                if sum(called is module for called, _, _ in calls) > 1:
                    raise NoLastLayerError("it is called more than once for a batch")
                return layer
        raise NoLastLayerError(f"no linear layer with {width} output(s) was called")

    @classmethod
    def _probe(cls, module: nn.Module, inputs: Tensor, output: Tensor) -> "LastLayer | None":
        """Its matrix from its answers to unit vectors, whatever way it stores and scales it."""
        size = inputs.shape[-1]
        units = torch.cat([inputs.new_zeros(1, size), torch.eye(size).to(inputs)])
        try:
            with torch.no_grad():
                answers = module(units).double()
        except (RuntimeError, TypeError, ValueError):
            return None
        layer = cls(module, (answers[1:] - answers[0]).T, answers[0])
        again = inputs.double() @ layer.weight.T + layer.bias
        close = again.shape == output.shape and (again - output).norm() <= 1e-2 * output.norm()
        return layer if close and layer.weight.any() else None

    def watching(self, seen: list[Tensor]) -> RemovableHandle:
        """Fills `seen` with the layer's input, and with a zero that is added to its output."""

        def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            seen[:] = inputs[0].detach().clone(), torch.zeros_like(output, requires_grad=True)
            return output + seen[1]

        return self.module.register_forward_hook(note)

    def features(self, inputs: Tensor, handle: Tensor, outputs: Tensor) -> Tensor:
        """(examples, inputs + 1) The last column is how many times the bias counts."""
        rows = inputs.reshape(-1, inputs.shape[-1]).double()
        rows = torch.cat([rows, rows.new_ones(len(rows), 1)], dim=1)
        if outputs.shape[1] > 1 and len(rows) == len(outputs):
            return rows
        first = outputs[:, 0]
        numbers = torch.arange(1, len(first) + 1).to(first)
        try:
            factors, numbered = (
                torch.autograd.grad(first, handle, seed, retain_graph=True)[0][..., 0].flatten()
                for seed in (torch.ones_like(numbers), numbers)
            )
        except RuntimeError as error:
            reason = "no gradient reaches it; if the model also computes forces, turn those off"
            raise NoLastLayerError(reason) from error
        places = torch.where(factors != 0, numbered.double() / factors, 1) - 1
        batch_index = places.round().long()
        if (
            (places - batch_index).abs().max() > 0.1
            or batch_index.min() < 0
            or batch_index.max() >= len(first)
        ):
            raise NoLastLayerError("one of its rows goes to several examples")
        pooled = rows.new_zeros(len(first), rows.shape[1])
        return pooled.index_add_(0, batch_index, rows * factors[:, None])


def _has_weights(module: nn.Module) -> bool:
    return next(module.parameters(recurse=False), None) is not None
