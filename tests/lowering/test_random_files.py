"""Random files of several methods, with shared state, getters and sizes of at most 0 or 1.

Lowering is most of the time, so each seed lowers seven methods and makes twenty files of them.
"""

import copy
import random
import shutil
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import pytest
from executorch import exir

from exports import UNCHECKED, export
from forks import in_a_fork
from helpers import FIX, report, seeds
from pte_files import assert_promises_hold, results, results_in_one_arena, sharing_state
from random_programs import random_stateful_methods
from toolchain import partitioners

FILES = 20


def lowered(module, inputs, target):
    program = export(module, *inputs)
    edge = exir.to_edge_transform_and_lower(program, None, partitioners(target), None, UNCHECKED)
    return edge.exported_program()


def write_stock(programs, options, constants):
    manager = exir.EdgeProgramManager(copy.deepcopy(programs), constants, UNCHECKED)
    Path("stock.pte").write_bytes(
        manager.to_executorch(exir.ExecutorchBackendConfig(**options)).buffer
    )


def runs(run, calls):
    run("stock.pte", calls)


def keeps_its_promises(run, calls):
    assert_promises_hold(*calls, run=run)


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(3, share=1 / 5 / FILES))
def test_a_fixed_file_gives_the_same_bits_in_any_order(seed, record_property):
    draw, methods = random.Random(seed), random_stateful_methods(seed)
    programs = {}
    for name, (module, inputs) in methods.items():
        with suppress(ValueError):  # torch cannot decompose a view of some attention results
            programs[name] = lowered(
                module, inputs[0], draw.choice(["portable", "portable", "xnnpack"])
            )
    choices = [names for count in (2, 3, 4) for names in combinations(programs, count)]
    ran = fixed = 0
    for names in draw.sample(choices, len(choices)):
        is_shared, constants = draw.random() < 0.75, draw.choice([{}, {"version": 3}])
        options = sharing_state(is_named=draw.random() < 0.5) if is_shared else {}
        write_stock({name: programs[name] for name in names}, options, constants or None)
        calls = [(name, given) for name in names for given in methods[name][1]] * 2
        calls += [(name, []) for name in constants]
        draw.shuffle(calls)
        run = results_in_one_arena if is_shared else results
        if in_a_fork(runs, run, calls):
            continue  # stock ExecuTorch fails on it
        (model,) = report(shutil.copyfile("stock.pte", "fixed.pte"), *FIX)["models"]
        assert in_a_fork(keeps_its_promises, run, calls) is None, names
        ran, fixed = ran + 1, fixed + bool(model["fixed"])
        if ran == FILES:
            break
    record_property("files", (ran, fixed))
    assert ran and fixed
