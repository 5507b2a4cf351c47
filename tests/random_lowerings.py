"""Random programs, lowered the stock way into stock.pte."""

import random

import torch
from executorch.exir.passes import MemoryPlanningPass

from exports import export
from forks import in_a_fork
from pte_files import results, write_stock_pte
from random_programs import random_methods, random_program

_DRAWS = 12


def drawn(seed):
    """Programs by name, and calls of them."""
    if seed % 3 == 2:
        modules, x = random_methods(seed)
        calls = [(name, [sample]) for sample in (x, x * -3) for name in modules]
        return {name: export(module, x) for name, module in modules.items()}, calls
    module, inputs, options, trials = random_program(seed, "dynamic" if seed % 3 else "plain")
    return export(module, *inputs, **options), [("forward", trial) for trial in trials]


def lowers_and_runs(seed):
    draw, (programs, calls) = random.Random(seed), drawn(seed)
    planned = {name: draw.random() < 0.8 for name in ("alloc_graph_input", "alloc_graph_output")}
    target = draw.choice(["portable", "xnnpack"])
    write_stock_pte(programs, target, memory_planning_pass=MemoryPlanningPass(**planned))
    first, second = (results("stock.pte", calls) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)
    return [(name, [x.detach() for x in inputs]) for name, inputs in calls]


def calls_of_a_stock_file(seed):
    """Draws until stock ExecuTorch lowers and runs a program, which is then stock.pte."""
    attempts = (in_a_fork(lowers_and_runs, seed + n * 3 * 10**6) for n in range(_DRAWS))
    calls = next((attempt for attempt in attempts if not isinstance(attempt, str)), None)
    assert calls, "stock ExecuTorch runs none of the programs"
    return calls
