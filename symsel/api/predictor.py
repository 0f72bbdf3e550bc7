"""A trained model from a study, for use on new structures."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.api.result import Result
from symsel.core.errors import InputError
from symsel.core.fields import Target
from symsel.core.outcome import log_softmax
from symsel.core.structures import Structures
from symsel.data.files.checks import check_structures
from symsel.data.files.formats import ReadOptions
from symsel.data.files.other_atoms import record_of
from symsel.data.files.reading import gather, read_files, unpack
from symsel.data.files.record import Record
from symsel.data.files.shapes import of_one_size, of_unit_radius
from symsel.data.files.sources import find_files
from symsel.data.remarks import name_elements
from symsel.models.network import Network
from symsel.selection.comparison import compare_study
from symsel.spec.plugins import FAMILIES
from symsel.store import TRAINING, Study
from symsel.store.records import Design
from symsel.training.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """Takes a path, ASE's `Atoms`, a `(points, 3)` cloud, a list of one kind, or `Structures`."""

    name: str
    target: Target
    _model: Model
    _design: Design

    @property
    def network(self) -> Network:
        """The torch module, which may be moved to another device."""
        return self._model.network

    def predict(self, structures: Any) -> NDArray[Any]:
        """(structures,) Values in the target's unit, or the names of classes."""
        outputs = self._model.predict(self._prepared(structures))
        classes = self.target.classes
        return np.array(classes)[outputs.argmax(axis=1)] if classes else outputs[:, 0]

    def probabilities(self, structures: Any) -> NDArray[np.float64]:
        """(structures, classes), in the order of `target.classes`."""
        if not self.target.classes:
            raise InputError(f"{self.target.name} has no classes; use predict")
        return np.exp(log_softmax(self._model.predict(self._prepared(structures))))

    def __repr__(self) -> str:
        return f"<Predictor: {self.name}, for {self.target.name}>"

    def _prepared(self, given: Any) -> Structures:
        shape = self._design.shape
        structures = _as_structures(given, shape.largest)
        if structures.is_cloud != shape.is_cloud:
            kinds = ("atoms", "point clouds")[:: -1 if shape.is_cloud else 1]
            raise InputError(f"this model was trained on {kinds[0]}, and these are {kinds[1]}")
        if unknown := sorted(structures.present - set(self._design.trained_elements)):
            raise InputError(f"this model was trained on nothing with {name_elements(unknown)}")
        if structures.is_periodic and self.network.wiring is None:
            raise InputError("this model has no cut-off, so it cannot take periodic structures")
        if not shape.is_cloud:
            return structures
        structures = of_one_size(structures, shape.largest)
        return of_unit_radius(structures) if self._design.unit_radius else structures


def load_model(
    study: str | os.PathLike[str] | Result,
    model: str | None = None,
    *,
    target: str | None = None,
    seed: int | None = None,
) -> Predictor:
    """By default the recommended model. It needs only the study's folder, and not its data."""
    folder = study.folder if isinstance(study, Result) else Path(study)
    if folder is None or (manifest := Study(folder).manifest()).command != "run":
        raise InputError("only a study that 'run' made holds models")
    chosen, stored = manifest.target(target), Study(folder)
    if model is None:
        [block] = (block for block in compare_study(stored).blocks if block.target == chosen)
        if (model := block.recommendation.model) is None:
            raise InputError(f"no model is recommended for {chosen.name}; name one")
    run = stored.run(manifest.run(chosen.name, model, seed).id)
    again = f"{model} in {folder} is not trained, or is damaged; run its spec again"
    if (training := run.training()) is None or run.weights in run.damaged(TRAINING):
        raise InputError(again)
    design = training.design
    family = FAMILIES.find(design.family["family"]).model_validate(design.family)
    if family.version != design.family_version:
        versions = ", ".join(f"{name} {version}" for name, version in training.versions.items())
        changed = f"the {family.family} family has changed since {model} was trained"
        raise InputError(f"{changed}; load it with {versions}, or run its spec again")
    network = family.build(design.variant, design.shape, seed=training.seed)
    fresh = Model(network, design.shape.elements, design.scaling, design.batch_size)
    return Predictor(model, chosen, fresh.with_weights(run.weights), design)


def _as_structures(given: Any, points: int) -> Structures:
    if isinstance(given, Structures):
        return given
    paths = given if isinstance(given, list | tuple) and given else [given]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        found = [file for path in paths for file in find_files(Path(path).absolute())]
        return read_files(found, ReadOptions(points=points)).structures
    placed = [
        (record, 0, "the input", PurePosixPath("structure"), number)
        for number, record in enumerate(_records(given), start=1)
    ]
    if not placed:
        raise InputError("there is no structure to predict for")
    reading = unpack(gather(placed, points))
    check_structures(reading.structures, reading.place)
    return reading.structures


def _records(given: Any) -> Iterator[Record]:
    lone = hasattr(given, "numbers") or getattr(given, "ndim", None) == 2
    for number, item in enumerate([given] if lone else given, start=1):
        try:
            record = record_of(item) if hasattr(item, "numbers") else Record(np.array(item, float))
            if record.positions.shape[1:] != (3,):
                raise ValueError(f"it has shape {record.positions.shape}, not (points, 3)")
        except (ValueError, TypeError) as error:
            raise InputError(f"the input: record {number:,}: {error}") from error
        yield record
