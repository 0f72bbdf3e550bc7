"""A trained model from a study, for use on new structures."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.api.provenance import family_of
from symsel.api.result import Result
from symsel.core.errors import InputError
from symsel.core.examples import log_softmax
from symsel.core.fields import Field
from symsel.core.prose import listing
from symsel.core.structures import FIRST_TYPE, Structures
from symsel.data.contents import Contents
from symsel.data.domain import Domain
from symsel.data.files.clouds import as_particles, nearest_kept
from symsel.data.files.formats import ReadOptions
from symsel.data.files.given import read_given, with_inputs
from symsel.data.files.shapes import of_one_size, of_unit_radius
from symsel.models.network import Network
from symsel.selection.comparison import compare_study
from symsel.store import TRAINING, Study
from symsel.training.model import Model

Answers = NDArray[Any] | list[NDArray[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """Takes a path, ASE's `Atoms`, a `(points, 3)` cloud, a list of one kind, or named arrays.

    Each structure must carry the inputs that the model was trained with.
    """

    name: str
    target: Field
    _model: Model
    _domain: Domain
    _reading: ReadOptions

    @property
    def network(self) -> Network:
        """The torch module, which may be moved to another device."""
        return self._model.network

    @property
    def inputs(self) -> list[Field]:
        return [each.field for each in self._model.shape.inputs]

    def read(self, structures: Any) -> Contents:
        """With all their keys and points, by the options that the training data was read with."""
        contents = read_given(structures, self._reading)
        if not self._model.shape.planar:
            return contents
        if contents.structures.positions[:, 2].any():
            raise InputError("this model was trained on 2D positions, and these are 3D")
        return replace(contents, structures=replace(contents.structures, planar=True))

    def predict(self, structures: Any) -> Answers:
        """Values in the label's own unit, shape and frame, or the names of classes.

        The first axis is the structures. For a per-point target the second is their points, in
        the order given; structures of unequal size then give a list of arrays.
        """
        structures = with_inputs(self.read(structures), self.inputs)
        outputs, classes = self._outputs(structures), np.array(self.target.classes)
        values = classes[outputs.argmax(axis=1)] if len(classes) else self.target.as_stored(outputs)
        return self._by_structure(values, structures)

    def probabilities(self, structures: Any) -> Answers:
        """As `predict`, with a last axis in the order of `target.classes`."""
        if not self.target.classes:
            raise InputError(f"{self.target.name} has no classes; use predict")
        structures = with_inputs(self.read(structures), self.inputs)
        return self._by_structure(np.exp(log_softmax(self._outputs(structures))), structures)

    def __repr__(self) -> str:
        return f"<Predictor: {self.name}, for {self.target.name}>"

    def _outputs(self, given: Structures) -> NDArray[np.float64]:
        model, shape = self._model, self._model.shape
        if given.is_cloud and shape.elements == (FIRST_TYPE,):
            given = as_particles(given)
        if given.is_cloud != shape.is_cloud:
            kinds = ("atoms", "point clouds")[:: -1 if shape.is_cloud else 1]
            raise InputError(f"this model was trained on {kinds[0]}, and these are {kinds[1]}")
        if given.is_periodic and self.network.wiring is None:
            raise InputError("this model has no cut-off, so it cannot take periodic structures")
        sampled = of_one_size(given, shape.largest) if shape.is_cloud else given
        structures = of_unit_radius(sampled) if self._domain.unit_radius else sampled
        self._domain.check(structures, model.scaling, cutoff=model.reach)
        outputs = model.predict(structures)
        if sampled is given or not self.target.per_point:
            return outputs
        # A point that the sampling left out takes the answer of the nearest one that it kept.
        nearest = nearest_kept(given, sampled)
        shifts = given.positions - sampled.positions[nearest]
        return outputs[nearest] + (
            shifts[:, : outputs.shape[1]] if self.target.type == "position" else 0
        )

    def _by_structure(self, values: NDArray[Any], structures: Structures) -> Answers:
        if not self.target.per_point:
            return values
        each = np.split(values, structures.starts[1:])
        return each if np.ptp(structures.sizes) else np.stack(each)


def load_model(
    study: str | os.PathLike[str] | Result,
    model: str | None = None,
    *,
    target: str | None = None,
    seed: int | None = None,
    module: Any = None,
) -> Predictor:
    """By default the recommended model. It needs only the study's folder, and not its data.

    A module of your own needs its code too. `module` says where that is, if it has moved or was
    given in Python.
    """
    folder = study.folder if isinstance(study, Result) else Path(study)
    if folder is None or (manifest := Study(folder).manifest()).command != "run":
        raise InputError("only a study that 'run' made holds models")
    chosen, stored = manifest.target(target), Study(folder)
    if model is None:
        [block] = (block for block in compare_study(stored).blocks if block.target == chosen)
        names = list(dict.fromkeys(run.model for run in manifest.runs if run.target == chosen.name))
        if (model := names[0] if len(names) == 1 else block.recommendation.model) is None:
            choices = listing(names)
            raise InputError(
                f"no model is recommended for {chosen.name}; name one of {choices} (--model)"
            )
    run = stored.run(manifest.run(chosen.name, model, seed).id)
    again = f"{model} in {folder} is not trained, or is damaged; run its spec again"
    if (training := run.training()) is None or run.weights in run.damaged(TRAINING):
        raise InputError(again)
    design = training.design
    family = family_of(training, module)
    network = family.build(design.variant, design.shape, seed=training.seed)
    trained = Model(network, design.shape, design.scaling, design.batch_size).with_weights(
        run.weights
    )
    stated = manifest.spec["dataset"].items()
    reading = ReadOptions(
        **{key: value for key, value in stated if key in ReadOptions.model_fields}
    )
    return Predictor(model, chosen, trained, design.domain, reading)
