"""A user's module as a network: built with a seed, checked, and given its symmetry."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from symsel.core.digests import LIBRARY_FOLDERS
from symsel.core.errors import StepError, describe
from symsel.core.structures import Structures
from symsel.data.problem import DataShape
from symsel.data.wiring import Radius
from symsel.models.averaging import averaged, poses_needed
from symsel.models.batches import Batch, Batcher
from symsel.models.family import Variant
from symsel.models.modules.state import (
    CreatingGraphs,
    default_dtype,
    evaluating,
    own_global_state,
    seed_all,
)
from symsel.models.modules.task import ModuleBatch, ModuleTask
from symsel.models.network import IdentityHead, Network

POINTS_AT_ONCE = 2**17
"""Of all the poses of a batch together."""
OWN_FOLDER = Path(__file__).parents[2]


class ModuleNetwork(Network):
    """Its features are the module's outputs. Criteria look for the last layer inside it."""

    def __init__(
        self,
        name: str,
        find: Callable[[], Any],
        options: Mapping[str, Any],
        task: ModuleTask,
        shape: DataShape,
        variant: Variant,
        *,
        seed: int,
    ) -> None:
        super().__init__()
        self.name, self.task = name, task
        self.averaged_over = variant.group if variant.name in ("average", "frames") else None
        self.wiring = None if shape.is_cloud else Radius(task.cutoff, all_pairs_will_do=True)
        self._normalisers: list[nn.Module] = []
        self._differentiates = self._was_finite = False
        with own_global_state(), redirect_stdout(sys.stderr), default_dtype(torch.float32):
            seed_all(0)  # A file is imported once, whichever seed comes first.
            with self._blaming(f"importing {name}"):
                builder = find()
            seed_all(seed)
            with self._blaming(f"{name}(task{', **options' * bool(options)})", builder):
                module = builder(task, **options)
            if not isinstance(module, nn.Module):
                raise StepError(
                    f"{name} gives a {type(module).__name__}, not a "
                    f"torch.nn.Module{_line_of(builder)}"
                )
            self.module = module
            if (first := next((w for w in module.parameters() if w.requires_grad), None)) is None:
                raise StepError(
                    f"{name} has no parameters to train, and should return "
                    f"{self._expected()}{_line_of(builder)}"
                )
            self.head = IdentityHead(task.outputs, first.dtype)
            if any(map(nn.parameter.is_lazy, module.parameters())):
                with torch.no_grad():
                    self.eval().features(_example(shape, self.wiring, first.dtype))
        self._normalisers = [
            m for m in module.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)
        ]
        self.mixes_structures = bool(self._normalisers)
        for buffer in module.buffers():
            if buffer.layout == torch.strided and 0 in buffer.stride():
                buffer.data = buffer.clone()  # Stored values cannot be copied into an `expand`.

    @property
    def is_local(self) -> bool:
        return False

    def features(self, batch: Batch) -> Tensor:
        if self.averaged_over:
            return averaged(self._outputs, batch, self.averaged_over, self.task.target)
        return self._outputs(batch)

    def forward(self, batch: Batch) -> Tensor:
        return self.features(batch)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return []

    def structures_at_once(self, batch: Batch) -> int:
        if not self.averaged_over:
            return len(batch.rows)
        return POINTS_AT_ONCE // (poses_needed(self.averaged_over) * batch.real.shape[1])

    def _outputs(self, batch: Batch) -> Tensor:
        with (
            self._blaming(f"{self.name}.forward", type(self.module)),
            # The last batch may hold one structure, which has no statistics of its own.
            evaluating(self._normalisers if len(batch.rows) == 1 else []),
            default_dtype(torch.promote_types(self.head.weight.dtype, torch.float32)),
        ):
            outputs = self._called(batch)
        leading = tuple(batch.real.shape[: 1 + self.task.per_point])
        # A lone number may come with no axis of its own, and points as the rows of a graph.
        lasts = [(self.task.outputs,), *[()] * (self.task.outputs == 1)]
        padded, flat = (
            [(*first, *last) for last in lasts] for first in (leading, [batch.sizes.sum()])
        )
        padded.append(tuple(size for size in padded[0] if size != 1))  # After a bare `squeeze()`.
        if not isinstance(outputs, Tensor):
            found = f"a {type(outputs).__name__}"
        elif not outputs.is_floating_point():
            found = f"shape {tuple(outputs.shape)} of {outputs.dtype}"
        elif outputs.shape not in padded + flat * self.task.per_point:
            found = f"shape {tuple(outputs.shape)}"
        elif self.training and torch.is_grad_enabled() and not outputs.requires_grad:
            found = "a tensor that does not depend on its parameters"
        elif self.training and not self._was_finite and not outputs.isfinite().all():
            found = "NaN or infinity for its first batch"
        else:
            self._was_finite |= self.training
            if self.task.per_point and outputs.shape in flat:
                outputs = ModuleBatch(batch, self.task).padded(outputs)
            return outputs.reshape(*leading, -1).to(self.head.weight.dtype)
        raise StepError(
            f"{self.name} returned {found}, and should return {self._expected()}, here "
            f"{padded[0]}{_line_of(self.module.forward, last=True)}"
        )

    def _called(self, batch: Batch) -> Any:
        """A module that takes gradients itself, as for forces, needs them in evaluation too."""
        wanted = torch.is_grad_enabled()
        if self.training or not self._differentiates:
            try:
                outputs = self.module(ModuleBatch(batch, self.task))
                if self.training or not wanted or getattr(outputs, "requires_grad", True):
                    return outputs
            except RuntimeError:
                if self.training or wanted:
                    raise
        with torch.enable_grad(), CreatingGraphs() if wanted else nullcontext():
            outputs = self.module(ModuleBatch(batch, self.task))
        self._differentiates = True
        return outputs.detach() if isinstance(outputs, Tensor) and not wanted else outputs

    def _expected(self) -> str:
        return f"(structures, {'points, ' * self.task.per_point}{self.task.outputs})"

    @contextmanager
    def _blaming(self, call: str, code: Any = None) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            where = _line_of(code)
            for frame in traceback.extract_tb(error.__traceback__):
                if _is_users(frame.filename):
                    where = _place(frame.filename, frame.lineno, frame.line)
            if isinstance(error, SyntaxError):
                where = _place(error.filename or "", error.lineno, error.text)
            failed = f"{call} raised {describe(error)[:300]}{where}"
            raise StepError(f"{failed}. It should return {self._expected()}") from error


def _is_users(file: str) -> bool:
    path = Path(file)
    return not (
        set(path.parts) & set(LIBRARY_FOLDERS)
        or path.is_relative_to(OWN_FOLDER)
        or file.startswith("<frozen")
        or path.name == "contextlib.py"
    )


def _place(file: str, number: int | None, line: str | None) -> str:
    return f", at {Path(file).name}:{number}" + (f" ({line.strip()[:80]})" if line else "")


def _line_of(code: Any, *, last: bool = False) -> str:
    """Where a class begins, or where a method last returns."""
    with suppress(OSError, TypeError, ValueError):
        lines, first = inspect.getsourcelines(code)
        at = max(at for at, line in enumerate(lines) if "return" in line) if last else 0
        return _place(inspect.getsourcefile(code) or "", first + at, lines[at])
    return ""


def _example(shape: DataShape, wiring: Radius | None, dtype: torch.dtype) -> Batch:
    """Two random structures, from which lazy layers learn their sizes."""
    rng, points = np.random.default_rng(0), 2 * shape.largest
    inputs = {}
    for of in (each.field for each in shape.inputs):
        rows = points if of.per_point else 2
        inputs[of] = np.zeros(rows, np.int64) if of.classes else rng.normal(size=(rows, of.width))
    structures = Structures(
        np.array(["1", "2"]),
        np.full(2, shape.largest),
        np.resize(shape.elements, points).astype(np.uint8),
        rng.normal(0, shape.radius / 2, (points, 3)),
        np.tile(3 * shape.radius * np.eye(3), (2, 1, 1)) if shape.periodic else None,
        inputs,
    )
    return Batcher(structures, shape.elements, wiring=wiring, dtype=dtype).take(np.arange(2))
