"""What criteria, data sets and families promise, checked for plugin authors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.fields import Target
from symsel.core.outcome import Head, Lacking, Outcome, Part, Split
from symsel.core.splits import SPLITS
from symsel.core.structures import Structures
from symsel.criteria.interface import Criterion, Score
from symsel.criteria.scoring import apply
from symsel.data.dataset import Dataset
from symsel.data.files.checks import check_structures
from symsel.data.problem import Problem
from symsel.data.targets import Task
from symsel.models.family import VARIANTS, Family, Variant
from symsel.models.irreps.family import IrrepsFamily
from symsel.symmetry.groups import GROUPS, Group
from symsel.training.recipe import Recipe
from symsel.training.trial import Candidate, Trial

if TYPE_CHECKING:
    from symsel.training.model import Model

SIZE_GAP = 0.25
CLEARLY_MOVES = 1e-6


def check_criterion(criterion: Criterion, on: Outcome | Task = "regression") -> None:
    """Well-formed, repeatable scores, of which only those on `test` depend on test labels.

    Given a task, it makes a small outcome of that kind, with molecules and a network if the
    criterion asks for them. One that needs no training is also tried as `screen` would use it.

    >>> from symsel.criteria.error import Error
    >>> check_criterion(Error(), "classification")
    """
    if isinstance(on, Outcome):
        _check_scores(criterion, on)
        return
    if on not in get_args(Task):
        raise ValueError(f"'on' should be an outcome, 'regression' or 'classification', not {on!r}")
    classes = ("a", "b", "c") if on == "classification" else ()
    try:
        _check_scores(criterion, _linear_outcome(classes))
    except Lacking:
        _check_scores(criterion, _SmallRun.of(classes).outcome())
    if not criterion.needs_training:
        run = _SmallRun.of(classes)
        untrained = run.outcome().trivial().changed(val=None, test=None)
        try:
            _check_scores(criterion, untrained.changed(origin=replace(run, trained=False)))
        except Lacking as error:
            raise AssertionError(f"it sets needs_training = False, but {error}") from error


def _check_scores(criterion: Criterion, outcome: Outcome) -> None:
    relabelled = outcome
    if outcome.has("held_out"):
        others = np.resize(outcome.val.targets[:7], outcome.test.targets.shape)
        relabelled = outcome.changed(test=outcome.test.changed(targets=others))
    thrice = (apply(criterion, each) for each in (outcome, outcome, relabelled))
    for score, repeat, blind in zip(*thrice, strict=True):
        _require(_equal(score, repeat), f"'{score.name}' differs between calls; seed it")
        leak = f"'{score.name}' on {score.split} reads test labels; give it split='test'"
        _require(score.split == "test" or _equal(score, blind), leak)
        _require(np.isfinite(score.value) or score.note, f"'{score.name}' is not finite")
        if score.terms is not None:
            matches = np.isclose(score.terms.mean(), score.value)
            _require(matches, f"'{score.name}' is not the mean of its terms")


def check_dataset(dataset: Dataset) -> None:
    """Sound structures, a label for each, the same on every read, and no overlap of splits."""
    contents, again = dataset.read(), dataset.read()
    structures = contents.structures
    count, points = len(structures), int(structures.sizes.sum())
    shapes = structures.ids.shape, structures.elements.shape, structures.positions.shape
    _require(shapes == ((count,), (points,), (points, 3)), f"its arrays disagree: {shapes}")
    _require(structures.positions.dtype == np.float64, "positions should be in float64")
    _require(len(set(structures.ids.tolist())) == count, "two structures have one id")
    _require(again.structures.digest == structures.digest, "two reads differ; seed it")
    for (target, labels), repeat in zip(
        contents.labels.items(), again.labels.values(), strict=True
    ):
        needed = points if target.per_point else count
        _require(labels.shape[:1] == (needed,), f"'{target.name}' has shape {labels.shape}")
        _require(labels.tobytes() == repeat.tobytes(), "two reads differ; seed it")
    rows = np.concatenate([[], *(contents.official or {}).values()])
    _require(len(np.unique(rows)) == len(rows), "its official splits overlap")
    try:
        check_structures(structures, contents.place)
    except InputError as error:
        raise AssertionError(str(error)) from error
    errors = [problem for _, problem in dataset.errors()]
    _require(not errors, "; ".join(errors))


def check_family(family: Family, *, tolerance: float = 1e-9) -> None:
    """Each variant has the size and the symmetry that it claims, on small molecules.

    `tolerance` is relative, in float64; raise it for a network that is only nearly equivariant.
    """
    problem = Problem(
        Target("y", extensive=True), dict.fromkeys(SPLITS, _molecules(np.arange(1, 9))), {}
    )
    for group in map(Group.named, family.groups):
        sizes = {}
        for name in VARIANTS:
            variant = Variant(name, None if name == "plain" else group, group)
            sizes[name] = family.count_parameters(variant, problem.shape)
            for holds, error in _laws(family, variant, problem, sizes[name], tolerance):
                _require(holds, f"{name} under {group.name} {error}")
        matched = min(sizes.values()) >= (1 - SIZE_GAP) * max(sizes.values())
        _require(matched, f"the variants' sizes are too far apart for a fair test: {sizes}")


def _laws(
    family: Family, variant: Variant, problem: Problem, size: int, tolerance: float
) -> Iterator[tuple[Any, str]]:
    from symsel.training.gradients import gradients
    from symsel.training.model import Model

    def built(seed: int) -> Model:
        network = family.build(variant, problem.shape, seed=seed).double()
        return Model(network, problem.shape, None, batch_size=8)

    def change(other: NDArray[np.float64]) -> float:
        return float(np.abs(other - outputs).max() / np.abs(outputs).max())

    model, structures = built(0), problem.structures["train"]
    network, outputs = model.network, model.predict(structures)
    alone = (structures.select(np.array([row])) for row in range(len(structures)))
    weights = sum(weight.numel() for weight in network.parameters())
    yield weights == size, f"has {weights:,} parameters, but count_parameters says {size:,}"
    yield np.isfinite(outputs).all() and np.ptp(outputs) > 0, "gives constant or unsound outputs"
    yield change(built(0).predict(structures)) == 0, "differs between builds of one seed"
    yield change(built(1).predict(structures)) > 0, "ignores its seed"
    yield (
        change(np.vstack([model.predict(one) for one in alone])) < 1e-9,
        "depends on the batch or its padding",
    )
    yield change(model.predict(_reversed(structures))) < 1e-9, "depends on the order of atoms"
    batch = next(model.batcher(structures).by_size(len(structures)))
    shifted = network(replace(batch, positions=batch.positions + 1.5)) - network(batch)
    yield shifted.abs().max() < 1e-9 * np.abs(outputs).max(), "moves under a translation"
    matrices = variant.matched_to.sample(len(structures), np.random.default_rng(0))
    moved = change(model.predict(structures.transformed(matrices)))
    if variant.name in ("invariant", "equivariant"):
        yield moved <= tolerance, f"moves by {moved:.1e} under its group"
    else:
        yield moved > CLEARLY_MOVES, "is invariant, though it should be free"
    together, singly = (
        np.concatenate([rows for part in parts for _, rows in gradients(network, part, [0])])
        for parts in ([batch], (part for _, part in batch.parts(1)))
    )
    yield np.allclose(together, singly), "gives other gradients with a copy of its weights for each"
    network(batch).sum().backward()
    unused = [name for name, weight in network.named_parameters() if weight.grad is None]
    yield not unused, f"has weights that nothing reads: {unused}"


@dataclass(frozen=True)
class _SmallRun:
    """The origin of an outcome on random molecules. Its first weights stand for trained ones."""

    problem: Problem
    trained: bool = True
    group: Group = GROUPS["O3"]
    augmented: bool = False
    seed: int = 0

    @classmethod
    def of(cls, classes: tuple[str, ...]) -> "_SmallRun":
        structures, labels = {}, {}
        for seed, name in enumerate(SPLITS):
            structures[str(name)] = _molecules(np.arange(48) % 6 + 2, seed)
            radii = structures[name].radii()
            ranks = radii.argsort().argsort()
            labels[str(name)] = ranks * len(classes) // len(ranks) if classes else radii
        return cls(Problem(Target("y", extensive=False, classes=classes), structures, labels))

    @property
    def structures(self) -> Mapping[str, Structures]:
        return self.problem.structures

    def shared(self, name: str, work: Callable[[], Part], between_models: bool) -> Part:
        return work()

    def model(self) -> "Model":
        if not self.trained:
            raise Lacking("model")
        return self.fresh_model(self.seed)

    def fresh_model(self, seed: int, *, invariant: bool = False) -> "Model":
        from symsel.training.model import Model

        family = IrrepsFamily(family="irreps", irreps="4x0e + 2x1o", layers=2, features=8)
        variant = Variant("invariant" if invariant else "equivariant", self.group, self.group)
        trial = Trial("", "y", Candidate(variant.name, family, variant, Recipe()), seed, 0, 0)
        return Model.fresh(trial, self.problem, seed=seed)

    def outcome(self) -> Outcome:
        return self.model().outcome(self.problem).changed(origin=self)


def _molecules(sizes: NDArray[np.int64], seed: int = 0) -> Structures:
    rng = np.random.default_rng(seed)
    elements = rng.choice([1, 6, 8], sizes.sum()).astype(np.uint8)
    ids = np.arange(len(sizes)).astype(str)
    return Structures(ids, sizes, elements, rng.normal(size=(sizes.sum(), 3)))


def _reversed(structures: Structures) -> Structures:
    order = np.lexsort([-np.arange(len(structures.elements)), structures.batch_index])
    return replace(
        structures, elements=structures.elements[order], positions=structures.positions[order]
    )


def _linear_outcome(classes: tuple[str, ...]) -> Outcome:
    rng, width = np.random.default_rng(0), len(classes) or 1
    head = Head(rng.normal(size=(width, 5)), rng.normal(size=width))
    splits = []
    for _ in SPLITS:
        features = rng.normal(size=(200, 5))
        noisy = head(features) + rng.normal(size=(200, width))
        targets = noisy.argmax(axis=1) if width > 1 else noisy
        splits.append(
            Split(ids=np.arange(200), targets=targets, outputs=head(features), features=features)
        )
    train, val, test = splits
    return Outcome(train, val, test, head, Target("y", classes=classes))


def _equal(one: Score, other: Score) -> bool:
    return bool(np.isclose(one.value, other.value, rtol=1e-9, atol=0, equal_nan=True))


def _require(holds: Any, error: str) -> None:
    if not holds:
        raise AssertionError(error)
