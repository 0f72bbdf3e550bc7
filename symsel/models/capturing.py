"""An outcome from any torch module and its data loaders."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, RandomSampler

from symsel.core.cache import Arrays
from symsel.core.errors import InputError
from symsel.core.outcome import Head, Outcome
from symsel.data.predictions.arrays import explains_logits, look_like_shares, predictions_from
from symsel.data.targets import Task
from symsel.models.last_layer import LastLayer, NoLastLayerError

Batches = Iterable[Any]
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
    last_layer: Wanted = None,
    task: Task | None = None,
    unit: str = "",
    class_names: Sequence[str] = (),
) -> Outcome:
    """Run `model` over its loaders, and keep all that the criteria need.

    A batch is taken to be `(inputs..., targets)`, or an object that is the input and has its
    targets in `y`. Otherwise `outputs` and `targets` are functions that give those for a batch,
    in the target's own unit; `ids` and `groups` work alike. The last linear layer is found unless
    `last_layer` names it, or is `False`.
    """
    loaders = {"train": train, "val": val, "test": test}
    picks = {"targets": targets or _usual_targets, "ids": ids, "groups": groups}
    tap = _Tap(model, outputs or (lambda batch: _call(model, batch)), last_layer)
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    with _evaluating(model):
        for split, loader in loaders.items():
            for batch in () if loader is None else _in_order(loader):
                # Before the model sees the batch, since some write their outputs over its targets.
                found = {part: _array(pick(batch)) for part, pick in picks.items() if pick}
                for part, array in (found | tap.read(batch, len(found["targets"]))).items():
                    parts[f"{split}_{part}"].append(array)
    arrays = tap.with_head({key: np.concatenate(pieces) for key, pieces in parts.items()})
    widths = [array.shape[1] for key, array in arrays.items() if key.endswith("_outputs")]
    usual = "classification" if class_names or max(widths, default=1) > 1 else "regression"
    about = {"task": task or usual, "unit": unit, "class_names": list(class_names)}
    arrays |= {key: np.array(value) for key, value in about.items()}
    arrays["parameters"] = np.array(sum(weight.numel() for weight in model.parameters()))
    try:
        return predictions_from(arrays, "", "the model").outcome()
    except ValueError as error:
        raise InputError(f"cannot capture the model: {error}") from error


class _Tap:
    """Reads outputs, and features for as long as the last layer gives them."""

    def __init__(self, model: nn.Module, outputs: Pick, wanted: Wanted) -> None:
        self._model, self._outputs, self._wanted = model, outputs, wanted
        self._layer: LastLayer | None = None

    def read(self, batch: Any, examples: int) -> Arrays:
        def run() -> Tensor:
            # A shallow copy, since some models add their own entries to a mapping.
            outputs = self._outputs(dict(batch) if type(batch) is dict else batch)
            if not isinstance(outputs, Tensor):
                kind = type(outputs).__name__
                raise InputError(f"the model gives a {kind}; pass outputs=lambda batch: ...")
            if len(torch.atleast_1d(outputs)) != examples:
                shapes = f"outputs of shape {tuple(outputs.shape)} for {examples} targets"
                raise InputError(f"the model gives {shapes}; it should give a row for each")
            return outputs.reshape(examples, -1)

        with self._giving_up():
            if self._wanted is not False and self._layer is None:
                self._layer = LastLayer.find(self._model, run, self._wanted)
        seen: list[Tensor] = []
        with self._layer.watching(seen) if self._layer else torch.no_grad():
            outputs = run()
        found = {"outputs": _array(outputs)}
        with self._giving_up():
            if self._layer:
                found["features"] = _array(self._layer.features(seen[0], seen[1], outputs))
        return found

    def with_head(self, arrays: Arrays) -> Arrays:
        keys = [key for key in arrays if key.endswith("_features")]
        if any(look_like_shares(arrays[key]) for key in arrays if key.endswith("_outputs")):
            raise InputError("the model gives probabilities; pass outputs that give logits")
        with self._giving_up():
            if self._layer:
                return arrays | self._head(self._layer, arrays, keys)
        return {key: array for key, array in arrays.items() if key not in keys}

    def _head(self, layer: LastLayer, arrays: Arrays, keys: list[str]) -> Arrays:
        weight = _array(torch.column_stack([layer.weight, layer.bias]))
        counts = np.concatenate([arrays[key][:, -1] for key in keys])
        # Scaling to the target's unit goes into the head, and leaves features of the usual size.
        scale = np.abs(counts).mean()
        constant = np.allclose(counts, counts[0], rtol=1e-4, atol=0)
        # Columns with no weight belong to irreps that cannot reach a scalar output.
        kept = weight.any(axis=0) & (np.arange(weight.shape[1]) < weight.shape[1] - constant)
        head = Head(weight[:, kept] * scale, weight[:, -1] * counts[0] * constant)
        features = {key: arrays[key][:, kept] / scale for key in keys}
        for key, values in features.items() if len(head.bias) > 1 else ():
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
def _evaluating(model: nn.Module) -> Iterator[None]:
    """Gradients stay on, since they show how the last layer's rows are pooled."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def _in_order(loader: Batches) -> Batches:
    """A training loader shuffles and may drop a batch, and no two models would then line up."""
    if not (isinstance(loader, DataLoader) and loader.batch_size):
        return loader
    shuffles = type(loader.sampler) is RandomSampler
    if not (shuffles or loader.drop_last):
        return loader
    sampler = None if shuffles else loader.sampler
    return DataLoader(
        loader.dataset, loader.batch_size, sampler=sampler, collate_fn=loader.collate_fn
    )


def _call(model: nn.Module, batch: Any) -> Any:
    device = next(model.parameters(), torch.empty(0)).device
    inputs = batch[:-1] if isinstance(batch, list | tuple) else [batch]
    return model(*(part.to(device) if hasattr(part, "to") else part for part in inputs))


def _usual_targets(batch: Any) -> Any:
    if isinstance(batch, list | tuple):
        return batch[-1]
    found = batch.get("y") if isinstance(batch, Mapping) else getattr(batch, "y", None)
    if found is None:
        raise InputError("a batch has no targets in 'y'; pass targets=lambda batch: ...")
    return found


def _array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    return np.array(values, ndmin=1)
