"""The `slurm` section of a spec. It is no part of any run's identity."""

import os
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from symsel.core.options import Count, Options, SpecErrors

RESERVED = {
    "array": "symsel makes the array; 'throttle' limits how many run at once",
    **dict.fromkeys(["output", "error"], "logs go to the study, and 'symsel status' names them"),
    **dict.fromkeys(["nodes", "ntasks", "ntasks_per_node"], "a run is one task on one node"),
    **dict.fromkeys(["signal", "wrap"], "symsel sets this itself"),
}


class Slurm(Options):
    """Any other key is an option of sbatch, by its long name."""

    model_config = ConfigDict(extra="allow")

    setup: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = (
        Field(default=[])
    )
    """Shell lines that each job runs first."""
    throttle: Count | None = None
    """How many jobs may run at once."""

    @property
    def sbatch(self) -> dict[str, Any]:
        """With underscores, as submitit has its own."""
        options = (self.model_extra or {}).items()
        return {
            _usual(key): value for key, value in options if value is not False and value is not None
        }

    @property
    def clusters(self) -> str:
        """Where jobs go, if not to the local cluster. sbatch takes an abbreviated option too."""
        given = [self.sbatch.get(key) for key in ("clusters", "cluster")]
        inherited = [os.environ.get(name) for name in ("SBATCH_CLUSTERS", "SLURM_CLUSTERS")]
        return str(next(filter(None, given + inherited), ""))

    def errors(self) -> SpecErrors:
        for key, value in (self.model_extra or {}).items():
            if not re.fullmatch(r"[a-z][a-z0-9_]+", name := _usual(key)):
                yield (key,), "should be the long name of an sbatch option, such as partition"
            elif name in RESERVED:
                yield (key,), f"cannot be set: {RESERVED[name]}"
            elif isinstance(value, dict | list) or not str(value).isprintable():
                yield (key,), "should be one value, on one line"


def _usual(key: str) -> str:
    return key.lstrip("-").replace("-", "_")
