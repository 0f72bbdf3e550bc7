"""What can be checked of the GPU path, and of the CPU's shortcuts, on any machine."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from symsel.core.fields import Target
from symsel.core.splits import SPLITS
from symsel.data.problem import Problem
from symsel.models.batches import Batcher
from symsel.models.family import Variant
from symsel.spec.plugins import FAMILIES
from symsel.symmetry.groups import GROUPS
from symsel.training.processor import fast_products
from symsel.training.recipe import Recipe
from symsel.training.stepper import Stepper
from tests.samples import crystals, gridded_clouds, molecules

SMALL = {"irreps": {"irreps": "8x0e + 4x1o"}, "rapidash": {"channels": 8, "basis": 8, "layers": 3}}
DATA = {"molecules": molecules(8), "crystals": crystals(8), "clouds": gridded_clouds(8)}


class Stalls(TorchDispatchMode):
    """Operations whose result the host must wait for."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        indices = args[1] if operation is torch.ops.aten.index.Tensor else ()
        masked = any(index is not None and index.dtype == torch.bool for index in indices)
        sized = "output_size" in (kwargs or {})
        name = operation.overloadpacket.__name__
        if (
            masked
            or name in ("nonzero", "_local_scalar_dense")
            or (name == "repeat_interleave" and not sized)
        ):
            self.found.add(name)
        return operation(*args, **(kwargs or {}))


def training(family, data, device="cpu"):
    shape = Problem(Target("y"), dict.fromkeys(SPLITS, DATA[data]), {}).shape
    variant = Variant("equivariant", GROUPS["O3"], GROUPS["O3"])
    network = FAMILIES.find(family)(family=family, **SMALL[family]).build(variant, shape, seed=0)
    batcher = Batcher(DATA[data], shape.elements, wiring=network.wiring, device=device)
    stepper = Stepper(network.to(device), Recipe(clip=1), steps_per_epoch=2)
    targets = torch.linspace(-1, 1, 8, device=device)[:, None]
    return (stepper.step(b, targets[b.rows]) for b in batcher.shuffled(4, np.random.default_rng(0)))


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("family", SMALL)
def test_after_the_first_no_step_asks_the_device_for_a_value(family, data):
    steps = training(family, data)
    next(steps)
    with Stalls() as stalls:
        loss = next(steps)
        assert not stalls.found
        loss.item()
    assert stalls.found


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("family", SMALL)
def test_a_gpu_gives_what_the_cpu_does(family, data):
    cpu, gpu = ([loss.item() for loss in training(family, data, d)] for d in ("cpu", "cuda"))
    assert gpu == pytest.approx(cpu, rel=1e-3)


@pytest.mark.parametrize("shape", [(32, 54, 144, 96), (1, 4000, 256, 256), (500, 3, 9, 32)])
def test_fast_products_keep_full_precision_and_leave_torch_as_it_was(shape):
    generator, before = (
        torch.Generator().manual_seed(0),
        torch.backends.mkldnn.matmul.fp32_precision,
    )
    left = torch.randn(shape[:3], generator=generator)
    right = torch.randn(shape[0], *shape[2:], generator=generator)
    with fast_products():
        product = left @ right
    torch.testing.assert_close(product.double(), left.double() @ right.double(), rtol=0, atol=1e-4)
    assert torch.backends.mkldnn.matmul.fp32_precision == before
