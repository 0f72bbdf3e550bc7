"""A batch's inputs as standardised channels of each irrep."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from symsel.core.irreps import SCALAR, Irrep
from symsel.data.scaling import InputScaling
from symsel.models.batches import Batch
from symsel.models.constants import constant

Features = dict[Irrep, Tensor]
"""For each irrep, `(structures, points, components, channels)`."""


def input_features(
    batch: Batch, inputs: Sequence[InputScaling], *, parity: bool = True, typed: bool = True
) -> Features:
    """With the channels that `DataShape.input_irreps` counts. Each point gets its structure's."""
    parts = defaultdict(list)
    for each in inputs:
        of, values = each.field, batch.inputs[each.field.name]
        if of.classes:
            values = functional.one_hot(values, of.width).to(batch.positions)
        values = values - constant(np.array(each.mean), values)
        values = (values if of.per_point else values[:, None]).expand(*batch.real.shape, -1)
        spreads = np.array(each.spreads)
        for irrep, block in of.blocks.items():
            own, spreads = np.split(spreads, [block.shape[1]])
            directions = constant(block.swapaxes(1, 2) / own, values)
            channels = torch.tensordot(values, directions, 1)
            if typed:
                parts[Irrep(irrep.degree, irrep.odd and parity)].append(channels)
            else:
                parts[SCALAR].append(channels.flatten(2)[:, :, None])
    return {irrep: torch.cat(parts[irrep], dim=-1) for irrep in sorted(parts)}
