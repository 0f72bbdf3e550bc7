"""Finding a module's last linear layer, and its input for each example.

The layer may act on examples, or on atoms whose results are then scaled and summed. Two backward
passes through that tail tell which example each of its rows goes to, and with what factor.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class NoLastLayerError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class LastLayer:
    module: nn.Module
    weight: Tensor
    """(outputs, inputs), in float64 and on the CPU."""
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
                answers = _exact(module(units))
        except (RuntimeError, TypeError, ValueError):
            return None
        layer = cls(module, (answers[1:] - answers[0]).T, answers[0])
        again, output = _exact(inputs) @ layer.weight.T + layer.bias, _exact(output)
        close = again.shape == output.shape and (again - output).norm() <= 1e-2 * output.norm()
        return layer if close and layer.weight.any() else None

    @contextmanager
    def watching(self, seen: list[Tensor]) -> Iterator[None]:
        """Fills `seen` with the layer's input, and with a zero that is added to its output.

        After those come any results that the model detaches, as they were before.
        """

        def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
            seen[:] = inputs[0].detach().clone(), torch.zeros_like(output, requires_grad=True)
            return output + seen[1]

        with self.module.register_forward_hook(note), _KeepingTheGraph(seen):
            yield

    def features(self, seen: list[Tensor], outputs: Tensor, *, logits: bool) -> Tensor:
        """(examples, inputs + 1) The last column is how many times the bias counts."""
        if not seen:
            raise NoLastLayerError("it is not called for every batch")
        inputs, handle, *detached = seen
        rows = _exact(inputs.reshape(-1, inputs.shape[-1]))
        rows = torch.cat([rows, rows.new_ones(len(rows), 1)], dim=1)
        count, width = outputs.shape
        if logits and width > 1 and len(rows) == count:
            return rows
        if not outputs.requires_grad:
            same = (t for t in reversed(detached) if torch.equal(t.flatten(), outputs.flatten()))
            outputs = next(same, outputs).reshape(count, width)

        def gradient(of_examples: Tensor, of_columns: Tensor) -> Tensor:
            seed = torch.outer(of_examples, of_columns).to(outputs)
            try:
                [found] = torch.autograd.grad(outputs, handle, seed, retain_graph=True)
            except RuntimeError as error:
                reason = "no gradient reaches it; the outputs must not be detached"
                raise NoLastLayerError(reason) from error
            return _exact(found.reshape(-1, width))

        ones, first = torch.ones(count), torch.eye(width)[0]
        factors = gradient(ones, first)[:, 0]
        used = factors != 0
        places = gradient(torch.arange(1, count + 1), first)[used, 0] / factors[used] - 1
        batch_index = places.round().long()
        if (
            ((places - batch_index).abs() > 0.1) | (batch_index < 0) | (batch_index >= count)
        ).any():
            raise NoLastLayerError("one of its rows goes to several examples")
        if width > 1 and not logits:
            columns = torch.linspace(1, 2, width)
            found, alike = gradient(ones, columns), factors[:, None] * columns
            if (found - alike).norm() > 1e-2 * alike.norm():
                raise NoLastLayerError("its outputs are mixed or scaled unequally afterwards")
        pooled = rows.new_zeros(count, rows.shape[1])
        return pooled.index_add_(0, batch_index, rows[used] * factors[used, None])


class _KeepingTheGraph(TorchFunctionMode):
    """A model that takes forces from its energy would otherwise free the graph as it does so."""

    def __init__(self, seen: list[Tensor]) -> None:
        super().__init__()
        self._seen = seen

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.detach and self._seen and args[0].requires_grad:
            self._seen.append(args[0])
        backward = func in (torch.autograd.grad, torch.autograd.backward, Tensor.backward)
        return func(*args, **(kwargs or {}) | ({"retain_graph": True} if backward else {}))


def _exact(tensor: Tensor) -> Tensor:
    """On the CPU, since MPS has no float64."""
    return tensor.detach().cpu().double()


def _has_weights(module: nn.Module) -> bool:
    return next(module.parameters(recurse=False), None) is not None
