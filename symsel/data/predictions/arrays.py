"""Prediction files: named arrays, checked and given one shape."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import suggest
from symsel.core.fields import Target
from symsel.core.numerals import to_text
from symsel.core.outcome import Head, Split
from symsel.core.prose import first_few
from symsel.core.splits import SPLITS, SplitName, split_called
from symsel.data.predictions.external import Predictions, row_names

Arrays = Mapping[str, NDArray[Any]]
Floats = NDArray[np.float64]
TASKS = ("regression", "classification")
PARTS = ("targets", "outputs", "probabilities", "ids", "groups", "features", "offset")
HEAD_TOLERANCE = 0.02
"""Of the logits' spread, which allows for half precision."""
SUMS_TO_ONE = 0.02
"""Loose enough for probabilities that were rounded as they were written."""


def predictions_from(given: Arrays, model: str, source: str) -> Predictions:
    """Raises `ValueError`, for the caller to name the file."""
    arrays = {_usual_name(name): array for name, array in given.items()}
    task = _text(arrays, "task").lower()
    if task not in TASKS:
        keys = first_few(list(given))
        raise ValueError(f"'task' should be {' or '.join(TASKS)}; the file has {keys}")
    classes = tuple(_names(arrays, "class_names").tolist()) if "class_names" in arrays else ()
    head = _head(arrays)
    splits = {
        name: _split(arrays, name, head, classes if task == "classification" else None)
        for name in SPLITS
        if any(f"{name}_{part}" in arrays for part in PARTS)
    }
    if not splits:
        raise ValueError(f"it has no test_targets or val_targets, only {first_few(list(given))}")
    widths = {name: split.outputs.shape[1] for name, split in splits.items()}
    if len(set(widths.values()) | ({len(classes)} if classes else set())) > 1:
        counted = ", ".join(f"{width} in {name}" for name, width in widths.items())
        raise ValueError(f"the number of classes differs: {counted}, {len(classes)} class_names")
    if head and len(head.bias) == 1 and task == "classification":
        # A lone logit has become two, of which the first is always zero.
        head = Head(np.pad(head.weight, [(1, 0), (0, 0)]), np.pad(head.bias, (1, 0)))
    parameters, seconds = (
        _numbers(arrays, key).sum().item() if key in arrays else None
        for key in ("parameters", "train_seconds")
    )
    target = Target(_text(arrays, "target"), _text(arrays, "unit"), classes=classes)
    count = int(parameters) if parameters else None
    return Predictions(model, source, splits, head, target, parameters=count, seconds=seconds)


def explains_logits(unexplained: Floats, logits: Floats) -> bool:
    """Up to a constant for each example. Far below the top, probabilities may have underflowed."""
    if logits.shape[1] > 1:
        rows, top = np.arange(len(logits)), logits.argmax(axis=1)
        logits = logits - logits[rows, top, None]
        unexplained = (unexplained - unexplained[rows, top, None]) * (logits > -10)
    return bool(np.abs(unexplained).max() <= HEAD_TOLERANCE * max(logits.clip(-30).std(), 1))


def look_like_shares(outputs: Floats) -> bool:
    """A lone logit has a column of zeros before it."""
    lone = outputs.shape[1] == 2 and not outputs[:, 0].any()
    whole = outputs.shape[1] > 1 and np.allclose(outputs.sum(axis=1), 1, atol=1e-4)
    return bool((lone or whole) and ((outputs >= 0) & (outputs <= 1)).all())


def _usual_name(name: str) -> str:
    prefix, _, part = name.lower().partition("_")
    if not (split := split_called(prefix)):
        return name.lower()
    # Ignoring a mistyped `test_id` would match rows by their order instead.
    if part not in (*PARTS, "seconds") and (advice := suggest(part, PARTS)).endswith("?"):
        raise ValueError(f"'{name}' is no key of a prediction file; {advice}")
    return f"{split}_{part}"


def _split(
    arrays: Arrays, name: SplitName, head: Head | None, classes: tuple[str, ...] | None
) -> Split:
    if f"{name}_targets" not in arrays:
        raise ValueError(f"it has no {name}_targets; add them, or remove that split")
    targets = _targets(arrays, f"{name}_targets", classes)
    outputs = _outputs(arrays, name, len(targets), classes is not None)
    ids = row_names(len(targets))
    if f"{name}_ids" in arrays:
        ids = _names(arrays, f"{name}_ids")
        _check_rows(f"{name}_ids", ids, len(targets))
    features = offset = None
    if f"{name}_features" in arrays:
        features = _matrix(arrays, f"{name}_features", len(targets))
        if head:
            outputs, offset = _by_head(outputs, features, head, name, classes is not None)
    if classes is not None and (targets % 1).any():
        raise ValueError(f"{name}_targets are no class indices; a regression has one output")
    if classes is not None and outputs.shape[1] == 1:
        outputs = np.column_stack([np.zeros(len(outputs)), outputs])
    try:
        return Split(
            ids=ids,
            targets=targets,
            outputs=outputs,
            features=features,
            offset=offset,
            groups=to_text(arrays[key].ravel()) if (key := f"{name}_groups") in arrays else None,
            hard=bool(np.any(arrays.get("hard", False))),
        )
    except ValueError as error:
        raise ValueError(f"{name}_{error}") from error


def _targets(arrays: Arrays, key: str, classes: tuple[str, ...] | None) -> Floats:
    if classes and arrays[key].dtype.kind in "US":
        names = to_text(arrays[key].ravel()).tolist()
        if unknown := set(names) - set(classes):
            raise ValueError(f"{key} holds '{min(unknown)}', which is none of the classes")
        return np.array([classes.index(name) for name in names], dtype=np.float64)
    targets = _numbers(arrays, key)
    if not (targets.ndim in (1, 2) and targets.size == len(targets) > 0):
        raise ValueError(f"{key} has shape {targets.shape}; it should be one value an example")
    return targets.ravel()


def _outputs(arrays: Arrays, name: SplitName, count: int, classes: bool) -> Floats:
    key, other = f"{name}_outputs", f"{name}_probabilities"
    if classes and key not in arrays and other in arrays:
        return _logits_of(_matrix(arrays, other, count), other)
    if key not in arrays:
        raise ValueError(f"it has no {key}; add them, or remove that split")
    outputs = _matrix(arrays, key, count)
    if not classes and outputs.shape[1] > 1:
        raise ValueError(f"{key} has shape {outputs.shape}; regression takes one number an example")
    if classes and outputs.shape[1] == 1 and (outputs % 1 == 0).all():
        raise ValueError(f"{key} holds predicted classes; give logits, as ({count}, classes)")
    return outputs


def _logits_of(shares: Floats, name: str) -> Floats:
    """One column is the probability of class 1 of two."""
    shares = np.column_stack([1 - shares, shares]) if shares.shape[1] == 1 else shares
    unsound = (shares < 0).any(axis=1) | (np.abs(shares.sum(axis=1) - 1) > SUMS_TO_ONE)
    if unsound.any():
        raise ValueError(
            f"{name} are not shares that add up to 1 in row {unsound.argmax() + 1:,}; "
            "logits go under a name of their own"
        )
    return np.log(shares.clip(min=np.finfo(float).tiny))


def _by_head(
    outputs: Floats, features: Floats, head: Head, name: str, classes: bool
) -> tuple[Floats, Floats | None]:
    """The outputs and their offset."""
    if classes and len(head.bias) == 1 and outputs.shape[1] == 2:
        outputs = outputs[:, 1:] - outputs[:, :1]
    if head.weight.shape != (needed := (outputs.shape[1], features.shape[1])):
        raise ValueError(
            f"head_weight has shape {head.weight.shape}, but the outputs and features of {name} "
            f"need {needed}"
        )
    unexplained = outputs - head(features)
    if not classes:
        return outputs, unexplained
    if not explains_logits(unexplained, outputs):
        raise ValueError(
            f"the head on {name}_features does not give the outputs, which should be its logits, "
            "before any sigmoid or softmax"
        )
    # Probabilities lose each example's constant, which the probit approximation feels.
    top = outputs.argmax(axis=1, keepdims=True)
    return outputs - np.take_along_axis(unexplained, top, 1) * (outputs.shape[1] > 1), None


def _head(arrays: Arrays) -> Head | None:
    if "head_weight" not in arrays:
        return None
    weight = np.atleast_2d(_numbers(arrays, "head_weight"))
    bias = _numbers(arrays, "head_bias").ravel() if "head_bias" in arrays else np.zeros(len(weight))
    if weight.ndim != 2 or len(bias) != len(weight):
        shapes = f"head_weight has shape {weight.shape} and head_bias {bias.shape}"
        raise ValueError(f"{shapes}; they should be (outputs, features) and (outputs,)")
    return Head(weight, bias)


def _matrix(arrays: Arrays, key: str, count: int) -> Floats:
    array = _numbers(arrays, key)
    _check_rows(key, array, count)
    return array.reshape(count, -1)


def _check_rows(key: str, array: NDArray[Any], count: int) -> None:
    if array.ndim not in (1, 2) or len(array) != count or array.size == 0:
        raise ValueError(f"{key} has shape {array.shape}, but there are {count:,} targets")


def _numbers(arrays: Arrays, key: str) -> Floats:
    if arrays[key].dtype.kind not in "biuf":
        raise ValueError(f"{key} should be numbers; for classes by name, add class_names")
    array = arrays[key].astype(np.float64)
    if len(unsound := np.argwhere(~np.isfinite(np.atleast_1d(array)))):
        raise ValueError(f"{key} is not finite in row {unsound[0, 0] + 1:,}; mend or remove it")
    return array


def _names(arrays: Arrays, key: str) -> NDArray[np.str_]:
    names = to_text(arrays[key].ravel())
    distinct, counts = np.unique(names, return_counts=True)
    if (counts > 1).any():
        raise ValueError(f"{key} has '{distinct[counts.argmax()]}' twice; make them differ")
    return names


def _text(arrays: Arrays, key: str) -> str:
    return "".join(to_text(arrays[key].ravel())[:1]).strip() if key in arrays else ""
