"""An outcome from any torch module and its data loaders."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from symsel.core.cache import Arrays
from symsel.core.errors import InputError
from symsel.core.fields import Field, FieldType
from symsel.core.outcome import Head, Outcome
from symsel.data.predictions.arrays import predictions_from
from symsel.data.predictions.heads import explains_logits, look_like_probabilities
from symsel.data.predictions.layout import Layout, typed
from symsel.models.last_layer import LastLayer, NoLastLayerError
from symsel.models.loaders import (
    Batches,
    as_array,
    copied_to,
    in_order,
    usual_inputs,
    usual_sizes,
    usual_targets,
)

Pick = Callable[[Any], Any]
Wanted = nn.Module | Literal[False] | None


def capture(
    model: nn.Module,
    *,
    train: Batches | None = None,
    val: Batches | None = None,
    test: Batches | None = None,
    outputs: Pick | None = None,
    targets: Pick | None = None,
    ids: Pick | None = None,
    groups: Pick | None = None,
    sizes: Pick | None = None,
    last_layer: Wanted = None,
    task: Literal["regression", "classification"] | None = None,
    type: FieldType | None = None,
    irreps: str = "",
    unit: str = "",
    class_names: Sequence[str] = (),
) -> Outcome:
    """Run `model` over its loaders, and keep all that the criteria need.

    A batch is taken to be `(inputs..., targets)`, or an object that is the input and has its
    targets in `y`. Otherwise `outputs` and `targets` are functions that give those for a batch,
    in the target's own unit. `ids`, `groups` and `sizes` (the number of points) give a value for
    each structure. A target of several numbers needs its `type` or `irreps`. The last linear layer
    is found unless `last_layer` names it, or is `False`.

    >>> batches = [(torch.randn(8, 5, 4), torch.randn(8, 5, 3))]  # 8 structures of 5 points
    >>> capture(nn.Linear(4, 3), test=batches, type="vector").target.kind
    'vector for each point'
    """
    loaders = {"train": train, "val": val, "test": test}
    picks = {"targets": targets or usual_targets, "ids": ids, "groups": groups, "sizes": sizes}
    task = task or ("classification" if len(class_names) else None)
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    with _input_errors():
        tap = _Tap(model, outputs, last_layer, typed(Field(""), type or "", irreps), task)
    with _evaluating(model):
        for split, loader in loaders.items():
            for batch in () if loader is None else in_order(loader):
                found = {part: as_array(pick(batch)) for part, pick in picks.items() if pick}
                for part, array in tap.read(batch, found).items():
                    parts[f"{split}_{part}"].append(array)
    with _input_errors():
        if not parts:
            raise ValueError("it was given no batch; pass a loader as val or test")
        arrays = {key: np.concatenate(pieces) for key, pieces in parts.items()}
        if not (tap.per_point or sizes):
            arrays = {key: array for key, array in arrays.items() if not key.endswith("_sizes")}
        about = {
            "task": task or ("classification" if tap.target.type == "class" else "regression"),
            "type": type or "",
            "irreps": irreps,
            "unit": unit,
            "class_names": list(class_names),
            "parameters": sum(weight.numel() for weight in model.parameters()),
        }
        arrays = tap.with_head(arrays) | {key: np.array(value) for key, value in about.items()}
        return predictions_from(arrays, "", "the model").outcome()


class _Tap:
    """Reads outputs, and features for as long as the last layer gives them."""

    def __init__(
        self,
        model: nn.Module,
        outputs: Pick | None,
        wanted: Wanted,
        target: Field,
        task: str | None,
    ) -> None:
        self._model, self._wanted = model, wanted
        self._outputs = outputs or (lambda batch: model(*usual_inputs(batch)))
        self._device = next(iter([*model.parameters(), *model.buffers(), torch.empty(0)])).device
        self._layer: LastLayer | None = None
        self._task_is_known = bool(task or target.type or target.irreps)
        self.target = replace(target, type="class") if task == "classification" else target
        self.per_point = False

    def read(self, batch: Any, found: Arrays) -> Arrays:
        """A batch's arrays, with a row for each example and no padding."""
        targets, sizes = found["targets"], found.get("sizes")
        if sizes is None and (usual := usual_sizes(batch)) is not None:
            sizes = as_array(usual) if usual.all() and usual.sum() == len(targets) else None
        if not self._task_is_known:
            several = self._run(batch).numel() > targets.size
            if several and (targets.dtype.kind != "f" or not (targets % 1 > 0).any()):
                self.target = replace(self.target, type="class")
            self._task_is_known = True
        with _input_errors():
            layout = Layout.of("a batch of targets", targets.shape, self.target, sizes)
        self.per_point |= layout.sizes is not None
        leading: tuple[int, ...] = ()

        def run() -> Tensor:
            nonlocal leading
            outputs = self._run(batch)
            outputs = outputs.reshape(1, -1) if layout.count == 1 >= outputs.ndim else outputs
            with _input_errors():
                leading = layout.leading("its output", tuple(outputs.shape))
            return outputs.reshape(int(np.prod(leading)), -1)

        def rows(values: Tensor) -> np.ndarray:
            return layout.rows("", as_array(values).reshape(*leading, -1))

        with self._giving_up():
            if self._wanted is not False and self._layer is None:
                self._layer = LastLayer.find(self._model, run, self._wanted)
        seen: list[Tensor] = []
        with ExitStack() as stack:
            if self._layer:
                stack.enter_context(self._layer.watching(seen))
            outputs = run()
        sizes = layout.sizes if sizes is None else sizes
        found = found | {
            "targets": layout.rows("", targets).reshape(layout.count, -1),
            "outputs": rows(outputs),
            "sizes": np.ones(layout.count) if sizes is None else sizes,
        }
        with self._giving_up():
            if self._layer:
                logits = self.target.type == "class"
                found["features"] = rows(self._layer.features(seen, outputs, logits=logits))
        return found

    def with_head(self, arrays: Arrays) -> Arrays:
        keys = [key for key in arrays if key.endswith("_features")]
        outputs = (arrays[key] for key in arrays if key.endswith("_outputs"))
        if self.target.type == "class" and any(map(look_like_probabilities, outputs)):
            raise InputError("the model gives probabilities; pass outputs that give logits")
        with self._giving_up():
            if self._layer:
                return arrays | self._head(self._layer, arrays, keys)
        return {key: array for key, array in arrays.items() if key not in keys}

    def _run(self, batch: Any) -> Tensor:
        outputs = self._outputs(copied_to(batch, self._device))
        if not isinstance(outputs, Tensor):
            kind = type(outputs).__name__
            raise InputError(f"the model gives a {kind}; pass outputs=lambda batch: ...")
        return outputs

    def _head(self, layer: LastLayer, arrays: Arrays, keys: list[str]) -> Arrays:
        weight = as_array(torch.column_stack([layer.weight, layer.bias]))
        counts = np.concatenate([arrays[key][:, -1] for key in keys])
        # Scaling to the target's unit goes into the head, and leaves features of the usual size.
        if not (scale := np.abs(counts).mean()) > 0:
            raise NoLastLayerError("the outputs do not depend on it")
        constant = np.allclose(counts, counts[0], rtol=1e-4, atol=0)
        # Columns with no weight belong to irreps that cannot reach the output.
        kept = weight.any(axis=0) & (np.arange(weight.shape[1]) < weight.shape[1] - constant)
        head = Head(weight[:, kept] * scale, weight[:, -1] * counts[0] * constant)
        features = {key: arrays[key][:, kept] / scale for key in keys}
        several_logits = self.target.type == "class" and len(head.bias) > 1
        for key, values in features.items() if several_logits else ():
            logits = arrays[key.replace("_features", "_outputs")]
            if not explains_logits(logits - head(values), logits):
                raise NoLastLayerError("the logits are not linear in its input")
        return features | {"head_weight": head.weight, "head_bias": head.bias}

    @contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except NoLastLayerError as reason:
            if self._wanted is not None:
                raise InputError(f"cannot use last_layer: {reason}") from reason
            message = f"the last layer is not captured, so there will be no evidence: {reason}"
            warnings.warn(message, stacklevel=5)
            self._wanted, self._layer = False, None


@contextmanager
def _input_errors() -> Iterator[None]:
    """Never around the user's own code, whose errors need their traceback."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"cannot capture the model: {error}") from error


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """Gradients stay on, for forces and to follow the last layer, but no weight gets one."""
    modes = {module: module.training for module in model.modules()}
    possible = not any(weight.is_inference() for weight in model.parameters())
    weights = [weight for weight in model.parameters() if weight.requires_grad and possible]
    model.eval()
    try:
        for weight in weights:
            weight.requires_grad_(False)
        with torch.inference_mode(False), torch.set_grad_enabled(possible):
            yield
    finally:
        for weight in weights:
            weight.requires_grad_(True)
        for module, training in modes.items():
            module.training = training
