"""One target on one set of splits: all the data that a run needs."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.fields import Field
from symsel.core.irreps import SCALAR, Irrep, Irreps
from symsel.core.outcome import Split
from symsel.core.splits import set_name_of
from symsel.core.structures import NO_ELEMENT, SMALL_MOLECULE, Structures
from symsel.data.scaling import InputScaling, Scaling
from symsel.data.spacing import Spacing

Labels = NDArray[Any]
"""Values in float64 or class indices, with a row for each structure or for each point."""

SAMPLE = 256
ROUNDING = 1e-9
"""What a fit leaves of a target's spread when only rounding is left."""


@dataclass(frozen=True)
class DataShape:
    """What a network must know of the data before it is built. No label enters it."""

    elements: tuple[int, ...]
    extensive: bool
    mean_size: float
    """Points in a training structure."""
    outputs: int = 1
    smallest: int = 0
    largest: int = 0
    """Points in a structure of the training or validation split."""
    radius: float = 1.0
    """How far nine in ten training structures reach from their centroid."""
    periodic: bool = False
    spacing: Spacing = field(default_factory=Spacing)
    output: Field = field(default_factory=lambda: Field(""))
    """How the target transforms, and whether it is per point. Classes count as scalars."""
    inputs: tuple[InputScaling, ...] = ()
    planar: bool = False
    """Whether the positions are 2D. A network gets them with a z of zero."""

    def input_irreps(self, *, parity: bool = True, typed: bool = True) -> Irreps:
        """The channels of all the inputs. Unless `typed`, each component counts as a scalar."""
        channels: Counter[Irrep] = Counter()
        for irrep, block in (each for one in self.inputs for each in one.field.blocks.items()):
            if typed:
                channels[Irrep(irrep.degree, irrep.odd and parity)] += block.shape[1]
            else:
                channels[SCALAR] += block.shape[1] * irrep.dim
        return dict(sorted(channels.items()))

    @property
    def has_fields(self) -> bool:
        """Whether a network needs more than positions and elements, or gives more than scalars."""
        return bool(self.inputs) or self.output.per_point or not self.output.is_invariant

    @property
    def is_cloud(self) -> bool:
        return self.elements == (NO_ELEMENT,)

    @property
    def small_molecules(self) -> bool:
        return not self.periodic and self.largest <= SMALL_MOLECULE

    def average_neighbours(self, cutoff: float) -> float:
        """About how many neighbours an atom has."""
        if self.small_molecules:
            return self.mean_size
        growth = min(cutoff / self.spacing.cutoff, 1e6) ** 3
        within = max(self.spacing.neighbours * growth, 1)
        return within if self.periodic else min(within, self.mean_size)


@dataclass(frozen=True, eq=False)
class Problem:
    target: Field
    structures: Mapping[str, Structures]
    """By split: `train`, `val`, and `test` or one `split_of_test_set(name)` for each."""
    labels: Mapping[str, Labels]
    groups: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    """Related examples share a number. A split whose examples are independent has none."""
    isolated: Mapping[int, float] = field(default_factory=dict)
    """The target's value for a lone atom, by atomic number."""

    @cached_property
    def shape(self) -> DataShape:
        splits, train = self.structures.values(), self.structures["train"]
        # A test set's sizes stay out, so that adding one changes no network.
        target, seen = self.target, (train, self.structures["val"])
        sample = train.select(np.arange(min(len(train), SAMPLE)))
        return DataShape(
            elements=tuple(sorted(set().union(*(split.present for split in splits)))),
            extensive=bool(self.target.extensive),
            mean_size=float(train.sizes.mean()),
            outputs=target.width,
            smallest=min(int(split.sizes.min()) for split in seen),
            largest=max(int(split.sizes.max()) for split in seen),
            radius=float(np.quantile(sample.radii(), 0.9)),
            periodic=any(split.is_periodic for split in splits),
            spacing=Spacing() if train.is_cloud else Spacing.of(sample),
            output=Field(
                "",
                type=None if target.is_invariant else target.type,
                irreps="" if target.is_invariant else target.irreps,
                per_point=target.per_point,
                shape=target.shape if target.planar else (),
                symmetric=target.symmetric,
            ),
            inputs=tuple(InputScaling.fit(of, train) for of in train.inputs),
            planar=train.planar,
        )

    def first(self, count: int) -> "Problem":
        """With only so many training examples."""
        if count >= len(self.structures["train"]):
            return self
        if count not in self._smaller:
            self._smaller[count] = self.with_rows({"train": np.arange(count)})
        return self._smaller[count]

    def with_rows(self, chosen: Mapping[str, NDArray[np.int64]]) -> "Problem":
        """With only these structures of the splits that are named."""
        structures, labels, groups = dict(self.structures), dict(self.labels), dict(self.groups)
        for split, rows in chosen.items():
            labels[split] = structures[split].values_of(self.target, labels[split], rows)
            structures[split] = structures[split].select(rows)
            groups |= {split: groups[split][rows]} if split in groups else {}
        return replace(self, structures=structures, labels=labels, groups=groups)

    @cached_property
    def _smaller(self) -> dict[int, "Problem"]:
        """Kept, so that all the runs of one size share its neighbour tables."""
        return {}

    def scaling(self, *, per_element: bool = True) -> Scaling | None:
        """Fitted on the training split; classes need none."""
        if self.target.classes:
            return None
        return Scaling.fit(
            self.target,
            self.structures["train"],
            self.labels["train"],
            elements=self.shape.elements if per_element else (),
            isolated=self.isolated,
        )

    def split(
        self, name: str, outputs: Labels, offset: Labels, features: Labels | None = None
    ) -> Split:
        """A model's rows for one split beside their labels. Unlabelled points are left out."""
        structures, labels, groups = self.structures[name], self.labels[name], self.groups.get(name)
        if not self.target.per_point:
            return Split(
                ids=structures.ids,
                targets=labels,
                outputs=outputs,
                features=features,
                offset=offset,
                groups=groups,
                sizes=structures.sizes if self.target.extensive else None,
            )
        points = np.flatnonzero(~self.target.is_missing(labels))
        rows = structures.batch_index[points]
        numbers = (points - structures.starts[rows] + 1).astype(
            f"U{len(str(structures.sizes.max()))}"
        )
        return Split(
            ids=np.strings.add(np.strings.add(structures.ids, "#")[rows], numbers),
            targets=labels[points],
            outputs=outputs[points],
            features=None if features is None else features[points],
            offset=offset[points],
            groups=(structures.ids if groups is None else groups)[rows],
            structure_index=rows,
            point_index=points,
        )

    @cached_property
    def digest(self) -> str:
        """A hash of all that a training reads. No test set enters it."""
        return self._digest(("train", "val"), repr(sorted(self.isolated.items())))

    @cached_property
    def test_digests(self) -> dict[str, str]:
        """A hash of each test set, by its name, which is empty for the lone one of most data."""
        names = {split: set_name_of(split) for split in self.structures}
        return {name: self._digest([split]) for split, name in names.items() if name is not None}

    def _digest(self, splits: Sequence[str], start: str = "") -> str:
        content = hashlib.sha256(start.encode())
        for split in splits:
            content.update(self.structures[split].digest.encode())
            content.update(self.labels[split].tobytes())
            content.update(self.groups[split].tobytes() if split in self.groups else b"")
        return content.hexdigest()

    def why_unlearnable(self) -> str | None:
        target, count = self.target, len(self.structures["train"])
        train = self.labels["train"][~target.is_missing(self.labels["train"])]
        if not np.ptp(train, axis=0).any():
            value = (
                target.classes[train[0]]
                if target.classes
                else " ".join(f"{x:g}" for x in train[:1].flat)
            )
            return f"is {value} in every training example, so there is nothing to learn"
        if (scaling := self.scaling()) and scaling.spread <= ROUNDING * train.std():
            cause = "positions" if target.type == "position" else "composition"
            return (
                f"follows exactly from the {cause} of the {count:,} training examples, "
                "so there is nothing to learn; train on more"
            )
        return None
