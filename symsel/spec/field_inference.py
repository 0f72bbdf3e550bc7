"""Which keys of a data set seem to be its targets and inputs, and of what types."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.fields import Field
from symsel.core.prose import first_few
from symsel.core.splits import set_name_of
from symsel.core.structures import FIRST_TYPE, SMALL_MOLECULE, Structures
from symsel.data.contents import POINT_NUMBER, Contents
from symsel.data.field_types import misshapen, shapes_of, usual_type
from symsel.data.files.unused import is_condition, varies
from symsel.data.remarks import looks_like_class_numbers, unlabelled_mark
from symsel.data.targets import ENERGY, OF_MOLECULES, TargetOptions

MOST_TARGETS = 3
STATED = re.compile(r"(?i)target|label|class|^y$|^seg|^parts?$|future|next|final|_end$")
LIKELY = re.compile(r"(?i)gap|homo|lumo|^mu$|dipole|^alpha$|^cv$")
RESPONSE = re.compile(r"(?i)^mu$|dipole|^alpha$|^pol$|polari[sz]abil|born|^becs?$|shielding|dielec")
DERIVATIVE = re.compile(r"(?i)force|stress|virial|^f$|gradient")
BOOKKEEPING = re.compile(
    r"(?i)(^|_)(id|ids|index|idx|name|step|time|frame|split|set|subset|group|tol|nmols|smiles"
    r"|run|traj|trajectory|units?)$|cut_?off|^(i|n|comment|config_type|description)$"
)
OF_PARTICLES = re.compile(
    r"(?i)^(v|q|m|vels?|mass(es)?|charges?|rgb)$|veloc|moment(a|um)|normal|colou?r"
)
"""What a particle or a scanned point starts with. For an atom, these are results or by-products."""
CIRCUMSTANCE = re.compile(r"(?i)temp|pressure")
"""Often only the source of a structure, on which its labels do not depend."""
CLASSES = re.compile(r"(?i)class|label|categ|^is_|^seg|^parts?$|type$")
NAMES_OF_TYPES = {
    "scalars": re.compile(r"(?i)rgb|colou?r|eigen|lengths|angles|constants"),
    "pseudovector": re.compile(r"(?i)mag(n|mom)|angular|spin|torque|^b_?field"),
    "vector": re.compile(r"(?i)^(v|f|mu)$|vel|field|disp|delta|acc|moment|grad"),
    "position": re.compile(r"(?i)(?<![a-z])(pos(itions?)?|loc|coords?|cent(er|re|roid))(?![a-z])"),
}


@dataclass(frozen=True, eq=False)
class Guess:
    """A key, as a spec would list it."""

    name: str
    options: dict[str, Any]
    field: Field
    remark: str = ""
    has_gaps: bool = False
    varies: bool = True
    is_skippable: bool = False
    """Whether it has gaps, and none is a number written oddly, such as (1.2) for −1.2."""

    @property
    def is_array(self) -> bool:
        return self.field.per_point or bool(self.field.shape)

    @property
    def entry(self) -> dict[str, Any]:
        return {"name": self.name} | self.options


@dataclass(frozen=True)
class Roles:
    targets: list[Guess]
    inputs: list[Guess]
    other_targets: list[Guess]
    other_inputs: list[Guess]
    """These two are offered as comments."""


def guess_roles(contents: Contents, asked: str | None) -> Roles:
    """`asked` is the key that the user named as the target."""
    guesses = list(_guesses(contents))
    are_atoms = any(0 < number < FIRST_TYPE for number in contents.structures.present)

    def is_given(guess: Guess) -> bool:
        of_particles = not are_atoms and guess.field.per_point and OF_PARTICLES.search(guess.name)
        return is_condition(guess.field) or bool(of_particles)

    usable = [each for each in guesses if each.varies and not BOOKKEEPING.search(each.name)]
    results = [each for each in usable if not is_given(each)]
    if asked:
        key = contents.target(asked)
        named = [each for each in guesses if key and each.name == key.name]
        targets = named or [Guess(asked, {}, Field(asked))]  # The spec's check says what is wrong.
    elif not (targets := _likely_targets(contents, results or usable)):
        keys = f" (its keys are {first_few(contents.keys)})" if contents.keys else ""
        raise InputError(f"it has no target that varies{keys}; name a CSV file of them in --labels")
    others = [each for each in guesses if each not in targets and not each.has_gaps]
    given = [each for each in others if each.varies and is_given(each)]
    inputs = [each for each in given if not CIRCUMSTANCE.search(each.name)]
    if not are_atoms and targets[0].field.per_point and _has_fixed_order(contents.structures):
        remark = "the points seem to be the same ones in each structure, as joints are"
        inputs.append(Guess(POINT_NUMBER, {}, Field(POINT_NUMBER, per_point=True), remark))
    other_targets = sorted((each for each in results if each not in targets), key=_is_unlikely)
    # Any other array may be an input, but for those that are plainly results.
    offered = [
        each
        for each in others
        if each in given or (each.is_array and not (are_atoms and not _is_unlikely(each)))
    ]
    return Roles(targets, inputs, other_targets, [each for each in offered if each not in inputs])


def _likely_targets(contents: Contents, usable: list[Guess]) -> list[Guess]:
    def matching(*patterns: re.Pattern[str], arrays: bool) -> list[Guess]:
        kind = (each for each in usable if each.is_array == arrays)
        return [each for each in kind if any(pattern.search(each.name) for pattern in patterns)]

    columns = [each for each in usable if each.name in contents.usual]
    columns = columns or matching(STATED, ENERGY, LIKELY, arrays=False)
    arrays = matching(STATED, RESPONSE, arrays=True)
    # Room is kept for the arrays, which are seldom in a file by accident.
    likely = [*columns[: max(MOST_TARGETS - len(arrays), 1)], *arrays]
    rest = [each for each in usable if not each.is_array] or sorted(usable, key=_is_unlikely)[:1]
    return (likely or rest)[:MOST_TARGETS]


def _is_unlikely(guess: Guess) -> bool:
    return not any(
        each.search(guess.name) for each in (STATED, ENERGY, LIKELY, RESPONSE, DERIVATIVE)
    )


def _guesses(contents: Contents) -> Iterator[Guess]:
    """For each key that a spec can use."""
    for key, stored in contents.labels.items():
        if (typing := _typing(key, stored, contents.structures)) is None:
            continue
        options, remark = typing
        if options and not key.per_point and OF_MOLECULES.search(key.name):
            options["extensive"] = True
        with suppress(InputError):
            field, values = contents.field(TargetOptions(name=key.name, **options))
            missing = field.is_missing(values)
            given = values[~missing]
            if (
                not (field.classes or field.shape)
                and CLASSES.search(key.name)
                and _are_classes(field, given)
            ):
                options, field = {"type": "class"}, replace(field, type="class")
                if field.per_point and (mark := unlabelled_mark(np.unique(given).tolist())):
                    options["missing"], remark = mark, f"a guess: {mark} marks no label"
            for split, rows in (contents.official or {}).items():
                # A named test set may lack a target altogether.
                own = contents.structures.values_of(field, np.arange(len(missing)), rows)
                missing[own] &= not (set_name_of(split) and missing[own].all())
            if len(given) and (field.per_point or missing.mean() < 0.5):
                gaps = bool(missing.any())
                odd = (
                    stored.dtype.kind == "U"
                    and stored.shape == missing.shape
                    and re.search(r"\d", "".join(stored[missing]))
                )
                yield Guess(key.name, options, field, remark, gaps, varies(given), gaps and not odd)


def _are_classes(field: Field, values: NDArray[Any]) -> bool:
    many_points = field.per_point and (values % 1 == 0).all() and len(np.unique(values)) <= 100
    return bool(many_points or looks_like_class_numbers(values))


def _typing(
    key: Field, values: NDArray[Any], structures: Structures
) -> tuple[dict[str, Any], str] | None:
    """The options that say how an array rotates, with the doubt about them."""
    shape = tuple(size for size in values.shape[1:] if size != 1)
    width, scalars = math.prod(shape), {"irreps": f"{math.prod(shape)}x0e"}
    if not shape:
        return {}, ""
    if usual := usual_type(replace(key, shape=shape), planar=structures.planar):
        return {"type": usual}, ""
    if values.dtype.kind != "f" or width == 27 or misshapen(replace(key, shape=shape), structures):
        return None
    if shape in shapes_of("tensor", structures.planar) and (
        width == 9 or shape == (2, 2) or RESPONSE.search(key.name)
    ):
        return {"type": "tensor"}, f"a guess, from its {width} numbers"
    named = next((kind for kind, name in NAMES_OF_TYPES.items() if name.search(key.name)), None)
    if shape != (3 - structures.planar,) or named == "scalars":
        voigt = "; or 'type: tensor', in Voigt order" * (shape == (6,))
        return scalars, "a guess: numbers that do not rotate" + voigt
    if named and not (named == "pseudovector" and structures.planar):
        return {"type": named}, "a guess, from its name"
    if key.per_point and _follows_positions(values, structures):
        return {"type": "position"}, "a guess: it lies near each point"
    if structures.is_periodic and re.search(r"(?i)polari[sz]ation", key.name):
        return {"type": "vector"}, "only if it is all on one branch"
    return {"type": "vector"}, "a guess; or pseudovector, or position"


def _follows_positions(values: NDArray[np.float64], structures: Structures) -> bool:
    """Whether the values are nearer to their points than to each other, as later positions are."""
    later = (
        replace(structures, positions=np.nan_to_num(values).reshape(len(values), -1))
        .centred()
        .positions
    )
    now = structures.centred().positions[:, : later.shape[1]]
    return bool(np.square(later - now).sum() < 0.9 * np.square(later).sum())


def _has_fixed_order(structures: Structures) -> bool:
    """Whether each point keeps its distance from the next one in all the structures."""
    if np.ptp(structures.sizes) or not 2 < structures.sizes[0] <= SMALL_MOLECULE:
        return False
    points = structures.positions.reshape(len(structures), -1, 3)
    distances = np.linalg.norm(np.diff(points, axis=1), axis=2)
    return bool(distances.var(axis=0).mean() < 0.25 * distances.var())
