"""Padded batches of like-sized structures, cut from data that stays on the device."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symsel.core.fields import Field
from symsel.core.structures import Structures
from symsel.data.scaling import displacements
from symsel.data.wiring import NearestNeighbours, Radius
from symsel.models.constants import constant
from symsel.models.neighbour_lists import NeighbourList, NeighbourServer, NeighbourTable
from symsel.models.sampling import graph_of

SIZE_JITTER = 0.1
"""Structures within this share of each other's size can meet in a shuffled batch."""


@dataclass(frozen=True, eq=False)
class Batch:
    rows: Tensor
    """(structures,) Their places in the split."""
    species: Tensor
    """(structures, points)"""
    positions: Tensor
    """(structures, points, 3)"""
    real: Tensor
    """(structures, points) False for padding."""
    sizes: NDArray[np.int64]
    """(structures,) On the host."""
    tables: Sequence[Tensor] = ()
    """The neighbours that the network asked for, as `SampledClouds.tables` has them."""
    links: NeighbourList | None = None
    """The pairs within the network's cut-off, unless all pairs will do."""
    cells: Tensor | None = None
    """(structures, 3, 3)"""
    points: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.int64))
    """(structures, points) Their places among the split's points, in the user's own order."""
    inputs: Mapping[str, Tensor] = field(default_factory=dict)
    """(structures, width), or (structures, points, width); class indices have no last axis.

    A field of positions is measured from each point, or from the centroid.
    """
    fields: Sequence[Field] = ()
    """What those inputs are."""

    def transformed(self, matrices: Tensor) -> "Batch":
        """Apply one of `(structures, 3, 3)` matrices to each structure."""
        cells = None if self.cells is None else self.cells @ matrices.mT
        inputs = {of.name: transformed(of, self.inputs[of.name], matrices) for of in self.fields}
        return replace(self, positions=self.positions @ matrices.mT, cells=cells, inputs=inputs)

    def repeated(self, count: int) -> "Batch":
        """The whole batch so many times, one after another."""

        def tiled(values: Tensor) -> Tensor:
            return values.repeat(count, *[1] * (values.ndim - 1))

        return Batch(
            tiled(self.rows),
            tiled(self.species),
            tiled(self.positions),
            tiled(self.real),
            np.tile(self.sizes, count),
            list(map(tiled, self.tables)),
            self.links.repeated(count) if self.links else None,
            None if self.cells is None else tiled(self.cells),
            tiled(self.points),
            {name: tiled(values) for name, values in self.inputs.items()},
            self.fields,
        )

    def rows_of(self, of: Field, values: Tensor) -> Tensor:
        """This batch's part of a field's values for the whole split. Padding repeats a point."""
        return values[self.points if of.per_point else self.rows]

    def parts(self, size: int) -> Iterator[tuple[slice, "Batch"]]:
        """About `size` structures each, with their places in the whole."""
        count = -(-len(self.rows) // max(size, 1))
        if count == 1:
            yield slice(None), self
            return
        cuts = [len(self.rows) * part // count for part in range(count + 1)]
        for rows in map(slice, cuts, cuts[1:]):
            yield (
                rows,
                Batch(
                    self.rows[rows],
                    self.species[rows],
                    self.positions[rows],
                    self.real[rows],
                    self.sizes[rows],
                    tables=[table[rows] for table in self.tables],
                    links=self.links.part(rows) if self.links else None,
                    cells=None if self.cells is None else self.cells[rows],
                    points=self.points[rows],
                    inputs={name: values[rows] for name, values in self.inputs.items()},
                    fields=self.fields,
                ),
            )

    def displacements(self, links: NeighbourList) -> Tensor:
        """(pairs, 3) From each receiver to its sender's image."""
        flat, firsts = self.positions.flatten(0, 1), links.structures * self.real.shape[1]
        ends = [flat.index_select(0, firsts + atoms) for atoms in (links.senders, links.receivers)]
        if self.cells is None:
            return ends[0] - ends[1]
        vectors = self.cells.index_select(0, links.structures)
        return ends[0] - ends[1] + (links.shifts[..., None] * vectors).sum(1)


def transformed(of: Field, values: Tensor, matrices: Tensor) -> Tensor:
    """A batch's values of a field, once `Batch.transformed` has applied these matrices."""
    if of.is_invariant:
        return values
    action = of.action(matrices, lambda array: constant(array, matrices))
    return (values.reshape(len(values), -1, of.width) @ action.mT).view(values.shape)


class Batcher:
    """Serves one split in batches. Sorting by size keeps the padding small."""

    def __init__(
        self,
        structures: Structures,
        elements: tuple[int, ...],
        *,
        wiring: NearestNeighbours | Radius | None = None,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self._tables: list[Tensor] = []
        self._links: NeighbourServer | None = None
        self._cells: Tensor | None = None
        self._order: Tensor | None = None
        self._inputs = {
            of: torch.tensor(values, device=device)
            if of.classes
            else torch.tensor(displacements(of, structures, values), dtype=dtype, device=device)
            for of, values in structures.inputs.items()
        }
        self.structures, self.points = len(structures), len(structures.elements)
        if isinstance(wiring, NearestNeighbours):
            graph = graph_of(structures, wiring, device)
            structures, self._tables = graph.structures, [t.to(device) for t in graph.tables]
            self._order = torch.tensor(graph.order, device=device)
        elif wiring and not (wiring.all_pairs_will_do and structures.are_small_molecules):
            table = NeighbourTable.of(structures, wiring.cutoff)
            structures, self._links = table.structures, NeighbourServer(table, device)
            if structures.is_periodic:
                self._cells = torch.tensor(structures.cells, dtype=dtype, device=device)
        elif structures.is_periodic:
            raise ValueError("this network has no cut-off, so it cannot take periodic structures")
        else:
            # Centred while still in float64, so that a distant origin costs no digits.
            structures = structures.centred()
        self._host_sizes = structures.sizes
        self._sizes = torch.tensor(structures.sizes, device=device)
        self._starts = torch.tensor(structures.starts, device=device)
        self._species = torch.tensor(structures.species(elements), device=device)
        self._positions = torch.tensor(structures.positions, dtype=dtype, device=device)

    def by_size(self, batch_size: int) -> Iterator[Batch]:
        order = np.argsort(self._host_sizes, kind="stable")
        return self._serve(order, batch_size, np.arange(0, len(order), batch_size))

    def take(self, rows: NDArray[np.int64]) -> Batch:
        return next(self._serve(rows, len(rows), np.zeros(1, dtype=np.int64)))

    def shuffled(
        self, batch_size: int, rng: np.random.Generator, *, mixed: bool = False
    ) -> Iterator[Batch]:
        """Like sizes share a batch, unless they are to be `mixed`."""
        jitter = 1 + SIZE_JITTER * rng.random(len(self._host_sizes))
        order = np.argsort(jitter if mixed else self._host_sizes * jitter)
        return self._serve(order, batch_size, rng.permutation(np.arange(0, len(order), batch_size)))

    def _serve(
        self, order: NDArray[np.int64], batch_size: int, firsts: NDArray[np.int64]
    ) -> Iterator[Batch]:
        device_order = torch.as_tensor(order, device=self._sizes.device)
        for first in firsts.tolist():
            chosen = slice(first, first + batch_size)
            rows = device_order[chosen]
            # Read on the host, which spares a GPU from synchronising at every step.
            sizes = self._host_sizes[order[chosen]]
            slots = torch.arange(int(sizes.max()), device=rows.device)
            real = slots < self._sizes[rows, None]
            points = self._starts[rows, None] + slots * real
            positions = self._positions.index_select(0, points.flatten()).view(*points.shape, 3)
            tables = [table.index_select(0, rows).long() for table in self._tables]
            links = self._links.serve(rows, order[chosen]) if self._links else None
            cells = None if self._cells is None else self._cells[rows]
            # Indexing, since Apple's GPUs have no `take`.
            species = self._species.index_select(0, points.flatten()).view(points.shape)
            points = points if self._order is None else self._order[points]
            inputs = {
                of.name: values[points if of.per_point else rows]
                for of, values in self._inputs.items()
            }
            yield Batch(
                rows,
                species,
                positions,
                real,
                sizes,
                tables,
                links,
                cells,
                points,
                inputs,
                tuple(self._inputs),
            )
