"""What a user's module is told when it is built, and what it is given in each batch."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from symsel.core.fields import IRREPS_OF_TYPES, Field
from symsel.data.problem import DataShape
from symsel.models.batches import Batch
from symsel.models.constants import constant

CLOUD_NEIGHBOURS = 16


@dataclass(frozen=True)
class ModuleTask:
    outputs: int
    """The width to return: a label's components, or the number of classes."""
    per_point: bool
    extensive: bool
    """Whether the output should be a sum over atoms, and not a mean."""
    target: Field
    """How the output transforms: its `type`, or its `irreps`. Classes count as scalars."""
    elements: tuple[int, ...]
    """The atomic numbers that `batch.species` counts through; `(0,)` for clouds."""
    inputs: Mapping[str, Field]
    """Each with its `width`, `type`, `classes` and `per_point`."""
    cutoff: float
    """Of `batch.edge_index`."""
    average_neighbours: float
    mean_size: float
    largest: int
    """Points in a structure."""
    radius: float
    periodic: bool

    @property
    def irreps(self) -> str:
        """Of the output, for e3nn."""
        if self.target.type == "tensor":
            raise ValueError("a tensor's outputs are its nine Cartesian components, and no irreps")
        return self.target.irreps or IRREPS_OF_TYPES.get(
            self.target.type or "", f"{self.outputs}x0e"
        )

    @classmethod
    def of(cls, shape: DataShape, cutoff: float | None) -> "ModuleTask":
        # Points on a sphere of the clouds' radius have so many neighbours within this reach.
        on_clouds = 2 * shape.radius * min(CLOUD_NEIGHBOURS / max(shape.largest, 1), 1) ** 0.5
        reach = cutoff or (on_clouds if shape.is_cloud else shape.spacing.cutoff)
        neighbours = (
            min(CLOUD_NEIGHBOURS * (reach / on_clouds) ** 2, shape.mean_size)
            if shape.is_cloud
            else shape.average_neighbours(reach)
        )
        return cls(
            outputs=shape.outputs,
            per_point=shape.output.per_point,
            extensive=shape.extensive,
            target=shape.output,
            elements=shape.elements,
            inputs={each.field.name: each.field for each in shape.inputs},
            cutoff=reach,
            average_neighbours=neighbours,
            mean_size=shape.mean_size,
            largest=shape.largest,
            radius=shape.radius,
            periodic=shape.periodic,
        )


class ModuleBatch:
    """A batch in two forms: padded, and flat as graph libraries have it.

    The flat form is worked out only if it is read.
    """

    def __init__(self, batch: Batch, task: ModuleTask) -> None:
        self._batch, self._task = batch, task
        # A copy, since a module may change it in place, and a batch may be served again.
        self.positions, self.species, self.real = batch.positions.clone(), batch.species, batch.real
        self.inputs, self.cells, self.num_graphs = batch.inputs, batch.cells, len(batch.rows)

    def flat(self, padded: Tensor) -> Tensor:
        """From `(structures, points, ...)` to a row for each real point."""
        return padded.flatten(0, 1).index_select(0, self._slots)

    def padded(self, flat: Tensor) -> Tensor:
        """Undo `flat`, with zeros for the padding."""
        rows = flat.new_zeros(self.real.numel(), *flat.shape[1:])
        return rows.index_copy(0, self._slots, flat).unflatten(0, self.real.shape)

    def pool(self, flat: Tensor) -> Tensor:
        """From a row for each point to one for each structure: a mean, or if extensive a sum.

        A sum is divided by a constant, so that it starts out as large as a mean would.
        """
        total = flat.new_zeros(self.num_graphs, *flat.shape[1:]).index_add(0, self.batch, flat)
        counts = self.real.sum(1).view(-1, *[1] * (flat.ndim - 1))
        return total / (self._task.mean_size if self._task.extensive else counts)

    @cached_property
    def pos(self) -> Tensor:
        return self.flat(self.positions)

    @cached_property
    def types(self) -> Tensor:
        """(all points,) The flat `species`."""
        return self.flat(self.species)

    @cached_property
    def z(self) -> Tensor:
        """(all points,) Atomic numbers."""
        return constant(np.array(self._task.elements, float), self.positions).long()[self.types]

    @cached_property
    def batch(self) -> Tensor:
        """(all points,) Each one's structure."""
        return self._slots // self.real.shape[1]

    @cached_property
    def ptr(self) -> Tensor:
        """(structures + 1,) Where each one's points begin, and the last one's end."""
        return torch.nn.functional.pad(self.real.sum(1).cumsum(0), (1, 0))

    @cached_property
    def edge_index(self) -> Tensor:
        """(2, edges) Senders, then receivers, of every pair within the cut-off, both ways."""
        if links := self._batch.links:
            structures, ends = links.structures, (links.senders, links.receivers)
        else:
            positions = self.positions.detach()
            near = (
                torch.cdist(positions, positions, compute_mode="donot_use_mm_for_euclid_dist")
                < self._task.cutoff
            )
            near &= self.real[:, :, None] & self.real[:, None]
            near.diagonal(dim1=1, dim2=2).fill_(False)
            structures, receivers, senders = near.nonzero().T
            ends = senders, receivers
        return torch.stack(ends) + self.ptr[structures]

    @cached_property
    def edge_vectors(self) -> Tensor:
        """(edges, 3) From each receiver to its sender, or to that sender's periodic image."""
        # Always from `pos`, so that a module can differentiate by that.
        senders, receivers = self.edge_index
        vectors = self.pos.index_select(0, senders) - self.pos.index_select(0, receivers)
        if self.cells is None or not (links := self._batch.links):
            return vectors
        cells = self.cells.index_select(0, links.structures)
        return vectors + (links.shifts[..., None] * cells).sum(1)

    @cached_property
    def edge_shifts(self) -> Tensor:
        """(edges, 3) Which image of the sender it is, in lattice vectors."""
        links = self._batch.links
        return links.shifts.to(self.positions) if links else torch.zeros_like(self.edge_vectors)

    @cached_property
    def _slots(self) -> Tensor:
        # Their number is known on the host, so a GPU need not stop to count them.
        return self.real.flatten().nonzero_static(size=int(self._batch.sizes.sum()))[:, 0]
