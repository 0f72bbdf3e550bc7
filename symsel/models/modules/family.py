"""An entry of `models` that names the user's own module."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

import numpy as np
from pydantic import Field, PrivateAttr, ValidationInfo, field_validator

from symsel.core.cache import remembered
from symsel.core.errors import StepError
from symsel.core.options import Positive, SpecErrors
from symsel.data.problem import DataShape
from symsel.models.family import Family, Treatment, Variant, cutoff_errors
from symsel.models.modules.files import check_defined, file_digest
from symsel.models.modules.given import PREFIX, referred_to
from symsel.symmetry.groups import GROUPS, Group

if TYPE_CHECKING:
    from symsel.models.network import Network

POSES = {"average": "finite groups", "frames": "O3, SO3, O2 and SO2"}


class ModuleFamily(Family):
    """Any `torch.nn.Module`, built as `Module(task, **options)`."""

    version = 1
    groups = tuple(GROUPS)
    finite_variants = get_args(Treatment)
    takes_cells = True
    takes_fields = True
    has_variants = False
    recipe_defaults: ClassVar[Mapping[str, Any]] = {
        "optimiser": "adamw",
        "learning_rate": 0.003,
        "weight_decay": 0.01,
    }

    family: str = "module"
    module: str
    """`file.py:Class`, or the reference to a class that was given in Python."""
    options: dict[str, Any] = Field(default_factory=dict)
    symmetry: Literal["none", "augment", "average", "frames"] = "none"
    cutoff: Positive | None = None
    """Of the edges in its batches."""
    _builder: Callable[..., Any] | None = PrivateAttr(None)
    _code: str = PrivateAttr("")

    @field_validator("module")
    @classmethod
    def _located(cls, text: str, info: ValidationInfo) -> str:
        if referred_to(text):
            return text
        path, _, name = text.rpartition(":")
        if not (path.endswith(".py") and name.isidentifier()):
            raise ValueError(
                f"should name a class in a .py file, as in nets.py:PointNet, not '{text}'"
            )
        file = ((info.context or {}).get("folder", Path()) / Path(path).expanduser()).absolute()
        check_defined(file, name)
        return f"{file}:{name}"

    @field_validator("options")
    @classmethod
    def _plain(cls, options: dict[str, Any]) -> dict[str, Any]:
        for name, value in options.items():
            if any(map(referred_to, re.findall(rf"{PREFIX}[^:]+:\w+", repr(value)))):
                raise ValueError(
                    f"hold only plain values, and '{name}' has a class or a function; "
                    f"give functools.partial(YourModule, {name}=...) as the module"
                )
        return options

    def model_post_init(self, context: Any) -> None:
        # A given class is held here, so that it travels to workers with its trial.
        self._builder = referred_to(self.module)
        self._code = self.module if self._builder else file_digest(*self._place)

    @property
    def name(self) -> str:
        return self.module.split(":")[1 if self.module.startswith(PREFIX) else -1]

    @property
    def treatment(self) -> Treatment:
        return "plain" if self.symmetry == "none" else self.symmetry

    def code(self) -> str:
        return self._code

    def identity(self) -> dict[str, Any]:
        """Without the file's path, so that moving the project trains nothing again."""
        return self.model_dump(mode="json", exclude={"module"})

    def errors(self, groups: Sequence[Group], shape: DataShape | None) -> SpecErrors:
        yield from cutoff_errors(shape, self.cutoff)
        for group in groups:
            suited = "average" if group.is_finite else "frames"
            if self.symmetry in POSES and self.symmetry != suited:
                problem = f"'{self.symmetry}' is for {POSES[self.symmetry]}"
                yield ("symmetry",), f"{problem}; for {group.name}, write '{suited}'"

    def cost(self, variant: Variant, shape: DataShape) -> float:
        return 4.0 if variant.name in POSES else 1.0

    def count_parameters(self, variant: Variant, shape: DataShape) -> int:
        """Only building it can tell, so that is remembered. Zero stands for a module that fails."""

        def count() -> dict[str, Any]:
            network = self.build(Variant("plain", None, variant.matched_to), shape, seed=0)
            return {"count": np.array(sum(weight.numel() for weight in network.parameters()))}

        with suppress(StepError):  # Its training then says why, and the other models go on.
            key = repr((self._code, self.options, self.cutoff, shape))
            return int(remembered("module-size-1", key, count)["count"])
        return 0

    def build(self, variant: Variant, shape: DataShape, *, seed: int) -> "Network":
        from symsel.models.modules.importing import import_from, importable
        from symsel.models.modules.network import ModuleNetwork
        from symsel.models.modules.task import ModuleTask

        given = self._builder
        if not given and file_digest(*self._place) != self._code:
            raise StepError(f"the code of {self.name} was edited meanwhile; give the command again")
        find = (lambda: given) if given else partial(import_from, *self._place)
        task = ModuleTask.of(shape, self.cutoff)
        with nullcontext() if given else importable(self._place[0]):
            return ModuleNetwork(self.name, find, self.options, task, shape, variant, seed=seed)

    @property
    def _place(self) -> tuple[Path, str]:
        path, _, name = self.module.rpartition(":")
        return Path(path), name
