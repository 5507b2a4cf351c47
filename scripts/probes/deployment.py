"""python -m probes.deployment JOBS.json: lowers, loads and runs files with the installed release.

A job is a model, a target, and the file to write the result to.
"""

import json
import logging
import sys
import warnings
from collections import Counter
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from executorch.runtime import Runtime
from torch.utils import _pytree as pytree

from edgelint.pytorch.lower.backends import Lowering
from edgelint_passes.lowering.runtime import Recipe
from probes.forks import Note, in_a_fork

_RUN_HERE = ("portable", "xnnpack")


def lowering_for(target: str) -> Any:
    name, _, recipe = target.partition("/")
    if name != "qnn":
        return Lowering(name, Recipe(recipe or "default"))
    from probes.qualcomm import QnnLowering

    return QnnLowering()


def deploy(path: str, target: str, note: Note) -> None:
    """Lowers, loads and runs a model. Each stage first notes its failure, in case it aborts."""
    program, lowering = torch.export.load(path), lowering_for(target)
    inputs = _one_larger(program)
    expected = pytree.tree_leaves(program.module()(*[x.clone() for x in inputs]))
    is_coarse = "quantize" in str(program.graph) or any(
        torch.is_tensor(x) and x.dtype in (torch.float16, torch.bfloat16)
        for x in (*inputs, *expected)
    )
    note(outcome="fails to lower")
    lowered = lowering.to_executorch(lowering.to_backend(program))
    plan = lowered.executorch_program.execution_plan[0]
    calls = [step.instr_args for step in plan.chains[0].instructions]
    note(
        outcome="lowers",
        calls=sum(hasattr(call, "delegate_index") for call in calls),
        kernels=Counter(plan.operators[c.op_index].name for c in calls if hasattr(c, "op_index")),
        arena=sum(plan.non_const_buffer_sizes),
    )
    if target.partition("/")[0] not in _RUN_HERE:
        return
    note(outcome="fails to load")
    loaded = Runtime.get().load_program(lowered.buffer)
    method = loaded.load_method("forward")
    note(outcome="fails to run")
    found = list(method.execute(list(map(_as_an_app_passes, inputs))))[-len(expected) :]
    note(outcome="wrong results")
    tolerance = 5e-2 if is_coarse else 2e-3
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    note(outcome="runs")


def _one_larger(program: Any) -> list[Any]:
    """The sample inputs, with one more in each dynamic size."""
    names, inputs = program.graph_signature.user_inputs, []
    nodes = (node for node in program.graph.nodes if node.name in names)
    for x, node in zip(pytree.tree_leaves(program.example_inputs), nodes, strict=True):
        for dim, size in enumerate(node.meta["val"].shape):
            x = x if isinstance(size, int) else torch.cat([x, x.narrow(dim, 0, 1)], dim)
        inputs.append(x)
    return inputs


def _as_an_app_passes(x: Any) -> Any:
    is_channels_last = x.dim() == 4 and x.is_contiguous(memory_format=torch.channels_last)
    return x if is_channels_last else x.contiguous()


@cache
def warm_up(target: str) -> None:
    """Lowers a tiny model, so that the forked processes inherit the imports."""
    if target == "vulkan":  # it exports the patterns that it fuses anew for each program
        from executorch.backends.vulkan.patterns.pattern_registry import fusable_patterns

        for entry in fusable_patterns.values():
            entry.get_graphs_fn = entry.get_graphs_fn and cache(entry.get_graphs_fn)
    lowering = lowering_for(target)
    with suppress(Exception):
        lowering.to_executorch(
            lowering.to_backend(torch.export.export(torch.nn.Tanh(), (torch.ones(2),)))
        )


def main(jobs: str) -> None:
    warnings.filterwarnings("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    Runtime.get()
    import executorch.kernels.quantized  # noqa: F401  (after the runtime, which it links to)

    for path, target, seen in json.loads(Path(jobs).read_text()):
        warm_up(target)
        Path(seen).write_text(json.dumps(in_a_fork(partial(deploy, path, target))))


if __name__ == "__main__":
    main(sys.argv[1])
