"""Random programs of several methods, really lowered and run: stock beside fixed."""

from pathlib import Path

import pytest
import torch
from executorch import exir
from executorch.exir.passes import MemoryPlanningPass
from executorch.extension.pybindings.portable_lib import _load_for_executorch
from executorch.runtime import Runtime

from edgelint.pytorch import transform_passes
from exports import export
from forks import in_a_fork
from helpers import seeds
from random_programs import random_methods
from toolchain import partitioners

_DRAWS = 8
ONCE_FAILED = (106, 158)


def on_device(programs, x, passes, target, shares_state):
    """What each method returns, when they are called in turn."""
    config = exir.ExecutorchBackendConfig(external_constants=True)
    if shares_state:
        planning = MemoryPlanningPass(share_mutable_buffers=True)
        config = exir.ExecutorchBackendConfig(
            memory_planning_pass=planning, emit_mutable_buffer_names=True
        )
    pte = exir.to_edge_transform_and_lower(
        programs, transform_passes=passes, partitioner=partitioners(target)
    ).to_executorch(config)
    Path("model.pte").write_bytes(pte.buffer)
    if shares_state:  # this loader gives the methods one arena
        loaded = Runtime.get().load_program("model.pte")
        calls = [loaded.load_method(name).execute for name in programs]
        return [[tensor.clone() for tensor in call([x])] for call in calls]
    for stale in Path().glob("*.ptd"):
        stale.unlink()
    pte.write_tensor_data_to_file(".")
    module = _load_for_executorch("model.pte", *map(str, Path().glob("*.ptd")))
    return [module.run_method(name, (x,)) for name in programs]


def is_close(found, expected):
    try:
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    except (AssertionError, TypeError):
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize("seed", sorted({*seeds(10, share=1 / 40), *ONCE_FAILED}))
def test_what_works_on_the_device_still_works_after_the_passes(seed):
    target, shares_state = "portable" if seed % 3 == 2 else "xnnpack", seed % 2
    for attempt in range(_DRAWS):
        modules, x = random_methods(seed + attempt * 10**6)
        programs = {name: export(module, x) for name, module in modules.items()}
        expected = [[tensor.clone() for tensor in module(x)] for module in modules.values()]
        if is_close(in_a_fork(on_device, programs, x, None, target, shares_state), expected):
            break
    else:
        raise AssertionError("stock ExecuTorch runs none of the programs")
    knows_methods = seed % 4 < 2
    passes = transform_passes(target, **({"methods": programs} if knows_methods else {}))
    found = in_a_fork(on_device, programs, x, passes, target, shares_state)
    assert is_close(found, expected), found
