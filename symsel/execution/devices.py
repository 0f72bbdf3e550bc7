"""The accelerators that torch can really use."""

import json
import subprocess
import sys
from importlib.metadata import version

from symsel.core.errors import InputError, describe, suggest


def devices_for(asked: str) -> list[str]:
    """Those that `--device` stands for."""
    # Asking torch would hold up every worker by seconds.
    if asked == "cpu" or (asked == "auto" and version("torch").endswith("+cpu")):
        return ["cpu"]
    problems = _probe_apart()
    cuda = [name for name in problems if name.startswith("cuda")]
    usable = [name for name in cuda if not problems[name]]
    choices = {"auto": usable or ["cpu"], "cpu": ["cpu"]} | (
        {"cuda": usable or cuda} if cuda else {}
    )
    choices |= {name: [name] for name in problems}
    if asked not in choices:
        raise InputError(
            f"--device {asked}: this machine has no such device; {suggest(asked, choices)}"
        )
    if problem := problems.get(choices[asked][0]):
        raise InputError(f"--device {asked}: torch cannot use it ({problem}); try --device cpu")
    for name in cuda if asked in ("auto", "cuda") else ():
        if problems[name]:
            print(
                f"{name} is left out, as torch cannot use it ({problems[name]}).", file=sys.stderr
            )
    return choices[asked]


def probe() -> dict[str, str]:
    """Why each fails to compute, or nothing. torch also counts GPUs that it has no kernels for."""
    import torch

    problems = {f"cuda:{index}": "" for index in range(torch.cuda.device_count())}
    problems |= {"mps": ""} if torch.backends.mps.is_available() else {}
    for name in problems:
        try:
            ones = torch.ones(2, 2, device=name)
            (ones @ ones).sum().item()
        except Exception as error:
            problems[name] = describe(error)[:200]
    return problems


def _probe_apart() -> dict[str, str]:
    """A process that has touched a GPU keeps memory on it, and may shut out the worker."""
    done = subprocess.run([sys.executable, "-m", __name__], capture_output=True, text=True)
    return {} if done.returncode else json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    print(json.dumps(probe()))
