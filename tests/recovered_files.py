"""Recovers stock.pte, or lowers it again, and holds the result against it on the runtime."""

import shutil
from pathlib import Path

import torch
from executorch import exir
from torch.export.pt2_archive._package import load_pt2

from edgelint.pytorch.recover.programs import recover
from exports import UNCHECKED
from helpers import report
from pte_files import plans_of, results
from toolchain import partitioners


def recovered():
    """The programs of stock.pte, by their names in the archive, as stock torch loads them."""
    recover("stock.pte", "recovered.pt2")
    return load_pt2("recovered.pt2").exported_programs


def called(program):
    graphs = (module.graph for module in program.graph_module.modules())
    return [
        str(node.target) for graph in graphs for node in graph.nodes if node.op == "call_function"
    ]


def lowered_again(programs, target, **options):
    """Writes again.pte the stock way."""
    methods = {"forward" if name == "model" else name: p for name, p in programs.items()}
    lowered = exir.to_edge_transform_and_lower(methods, None, partitioners(target), None, UNCHECKED)
    Path("again.pte").write_bytes(
        lowered.to_executorch(exir.ExecutorchBackendConfig(**options)).buffer
    )
    return "again.pte"


def assert_close(found, expected, share=1e-5):
    """Within a share of each result's magnitude."""
    for after, before in zip(found, expected, strict=True):
        if isinstance(before, list | tuple):
            assert_close(after, before, share)
        elif isinstance(before, torch.Tensor) and before.is_floating_point() and before.numel():
            room = share * float(before.nan_to_num(0, 0, 0).abs().max())
            torch.testing.assert_close(after, before, rtol=0, atol=room, equal_nan=True)
        elif isinstance(before, torch.Tensor):
            torch.testing.assert_close(after, before, rtol=0, atol=0)
        else:
            assert after == before


def assert_same_results(path, calls, share=1e-5, run=results):
    """A call is the arguments of `forward`, or a method's name and its arguments."""
    named = [call if call and isinstance(call[0], str) else ("forward", call) for call in calls]
    assert_close(run(path, named), run("stock.pte", named), share)


def delegate_calls(path):
    steps = (step for plan in plans_of(path) for step in plan.chains[0].instructions)
    return sum(hasattr(step.instr_args, "delegate_index") for step in steps)


def relowered(*options):
    """What the JSON says of new.pte, a copy of stock.pte that is given to `--fix --relower`."""
    (model,) = report(shutil.copyfile("stock.pte", "new.pte"), "--fix", "--relower", *options)[
        "models"
    ]
    return model
