"""Lowers, loads and runs a program of one call, and notes what happened."""

import json
import operator
import os
import signal
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any
from unittest import mock

import torch
from executorch.exir import memory
from executorch.exir.dialects.edge._ops import EdgeOpOverload
from executorch.runtime import Runtime, Verification
from torch._export import utils as export_utils
from torch.utils import _pytree as pytree

from edgelint.pytorch.lower.backends import Lowering, quantized
from probing.calls import Call

Json = dict[str, Any]
QUANTIZED = ("ethos-u55", "ethos-u85", "cortex-m")  # these take only what their quantizer made
_SECONDS = 20
_ALL_COMPOSITES = frozenset(export_utils._collect_all_valid_cia_ops())
_DECOMPOSED_IN_PYTHON = torch._decomp._core_aten_decompositions_post_autograd()
# Composite operators that a partitioner keeps whole, also inside another's decomposition.
_OFTEN_KEPT = ("linear", "max_pool2d", "prelu", "upsample", "hardswish")
_ALWAYS_PATCHED = [
    each
    for each in _ALL_COMPOSITES
    if each.__name__.startswith(_OFTEN_KEPT) or each in _DECOMPOSED_IN_PYTHON
]


class _OneCall(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, call: Call) -> None:
        super().__init__()
        self.operator, self.weights = call.operator, torch.nn.ParameterList()
        self.inputs: list[Any] = []
        self.arguments = {
            name: pytree.tree_map_only(torch.Tensor, self._keeper(name in call.stored), each)
            for name, each in call.named().items()
        }
        self.positional = list(self.arguments)[: len(call.args)]
        self.order = [
            is_stored
            for name, each in call.named().items()
            for is_stored in [name in call.stored]
            * sum(map(torch.is_tensor, pytree.tree_leaves(each)))
        ]

    def _keeper(self, is_stored: bool) -> Callable[[Any], Any]:
        def keep(tensor: Any) -> Any:
            held = self.weights if is_stored else self.inputs
            held.append(torch.nn.Parameter(tensor.clone(), False) if is_stored else tensor.clone())
            return slice(is_stored, len(held) - 1)  # a placeholder that no operator takes

        return keep

    def forward(self, *inputs: Any) -> Any:
        def tensor(place: slice) -> Any:
            return (self.weights if place.start else inputs)[place.stop]

        given = pytree.tree_map_only(slice, tensor, dict(self.arguments))
        return self.operator(*[given.pop(name) for name in self.positional], **given)


def probe(call: Call, target: str) -> Json | None:
    """What the target does with the call. None if torch itself cannot export or run it.

    xnnpack is probed together with portable, to tell their failures apart.
    """
    if target == "vulkan":
        _spare_vulkan_its_exports()
    module = _OneCall(call)
    used = _ALL_COMPOSITES & {call.operator, *_ALWAYS_PATCHED}
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_SECONDS)
    # torch patches and restores all of its composite operators for each decomposition, which is
    # most of the time that a small program takes.
    with (
        suppress(Exception),
        mock.patch("torch.export.exported_program._collect_all_valid_cia_ops", lambda: used),
        mock.patch(
            "torch.export.decomp_utils._collect_all_valid_cia_ops_for_aten_namespace", lambda: used
        ),
        mock.patch("torch.export.decomp_utils._collect_all_valid_cia_ops", lambda: used),
        mock.patch("inspect.stack", list),
    ):
        if target == "cortex-m" and not call.twist:  # its kernels take only that layout
            call = call._replace(twist="channels_last")
        program = _export(module, call.twist)
        expected = pytree.tree_leaves(module(*[each.clone() for each in module.inputs]))
        if target in QUANTIZED:
            program = _quantized(program, target, call, module.inputs)
        first = "portable" if target == "xnnpack" else target
        found = {first: _deploy(program, module, expected, first)}
        if first != target and _may_take(Lowering(target).partitioners[0], call, found[first]):
            found[target] = _deploy(program, module, expected, target)
        signal.alarm(0)
        return found
    signal.alarm(0)
    return None


@cache
def _spare_vulkan_its_exports() -> None:
    """It exports the patterns that it fuses anew for each program, which takes seconds."""
    from executorch.backends.vulkan.patterns.pattern_registry import fusable_patterns

    for entry in fusable_patterns.values():
        entry.get_graphs_fn = entry.get_graphs_fn and cache(entry.get_graphs_fn)


def _quantized(program: Any, target: str, call: Call, inputs: list[Any]) -> Any:
    program = quantized(program, target, inputs)
    calls = (node.target for node in program.graph.nodes if node.op == "call_function")
    if [each for each in calls if "quantize" not in str(each) and each is not operator.getitem] != [
        call.operator
    ]:
        raise ValueError("the quantizer rewrites it, so no quantized model has it")
    return program


def _export(module: _OneCall, twist: str) -> Any:
    """It also changes the module's inputs to those that the program is to be run on."""
    if twist == "channels_last":
        module.inputs = [
            x.to(memory_format=torch.channels_last) if x.dim() == 4 else x for x in module.inputs
        ]
    samples = tuple(each.clone() for each in module.inputs)
    if twist != "dynamic":
        return torch.export.export(module, samples)
    rows, auto = len(samples[0]), torch.export.Dim.AUTO(max=len(samples[0]) + 2)
    shapes = tuple({0: auto} if x.shape[:1] == (rows,) else None for x in samples)
    program = torch.export.export(module, samples, dynamic_shapes={"inputs": shapes})
    if not program.range_constraints:
        raise ValueError("torch fixed the size")
    module.inputs = [
        torch.cat([x, x[:1]]) if n else x for x, n in zip(samples, shapes, strict=True)
    ]
    program.module()(*[each.clone() for each in module.inputs])
    return program


def _give_up(*arguments: Any) -> None:
    raise TimeoutError


def _may_take(partitioner: Any, call: Call, portable: Json) -> bool:
    """A partitioner that knows none of the operators changes nothing."""
    names = [step["operator"].partition(".")[2] for step in portable.get("steps", ())]
    is_kept = any(word in str(call.operator) for word in _OFTEN_KEPT)
    return is_kept or any(name in partitioner.target_partitioner_configs for name in names)


def lowering_for(target: str) -> Any:
    if target != "qnn":
        return Lowering(target)
    from probing.qualcomm import QnnLowering

    return QnnLowering()


def _deploy(program: Any, module: _OneCall, expected: list[Any], target: str) -> Json:
    facts: Json = {"outcome": "fails to lower"}
    lowering = lowering_for(target)
    for partitioner in lowering.partitioners:

        def watched(edge: Any, partition: Any = partitioner.partition) -> Any:
            result = partition(edge)
            facts.update(_steps(result.tagged_exported_program, module, target))
            return result

        partitioner.partition = watched
    try:
        lowered = lowering.to_backend(program)
        facts |= {} if lowering.partitioners else _steps(lowered.exported_program(), module, target)
        shipped = lowered.to_executorch()
    except TimeoutError:
        raise
    except Exception as error:
        cause = f" <- {error.__cause__!r}" if error.__cause__ else ""
        return facts | {"message": f"{type(error).__name__}: {error}"[:500] + cause[:300]}
    if target not in ("portable", "xnnpack"):
        return facts | {"outcome": "lowers", "message": ""}
    return facts | _run_in_a_child(shipped.buffer, module.inputs, expected)


def _steps(edge: Any, module: _OneCall, target: str) -> Json:
    """The edge operators. A source is an earlier step's number, or ~N for the call's tensor N."""
    places = [n for kind in (True, False) for n, each in enumerate(module.order) if each is kind]
    specs = zip(
        edge.graph.find_nodes(op="placeholder"), edge.graph_signature.input_specs, strict=True
    )
    given = [node for node, spec in specs if not spec.target or spec.target.startswith("weights.")]
    if target in QUANTIZED:  # its weights are new tensors
        places = [n for n, is_stored in enumerate(module.order) if not is_stored]
        given = [node for node in given if node.name in edge.graph_signature.user_inputs]
    sources = {node: ~place for node, place in zip(given, places, strict=False)}
    steps: list[Json] = []
    for node in edge.graph.nodes:
        # A quantized model has its conversions already, as nodes of their own.
        is_conversion = target in QUANTIZED and "quantize_per" in str(node.target)
        if node.target is operator.getitem or is_conversion:
            sources |= {node: sources[node.args[0]]} if node.args[0] in sources else {}
        elif node.op == "call_function" and node.target is not memory.alloc:
            inputs = [
                each
                for each in pytree.tree_leaves((node.args, node.kwargs))
                if isinstance(each, torch.fx.Node)
            ]
            sources[node] = len(steps)
            steps.append(
                {
                    "operator": _spelling(node.target),
                    "reads": [sources[each] for each in inputs if each in sources],
                    "inputs": _types([each.meta.get("val") for each in inputs]),
                    "results": _types(node.meta.get("val")),
                    "delegated": "delegation_tag" in node.meta,
                }
            )
    returned = edge.graph.find_nodes(op="output")[0].all_input_nodes
    return {"steps": steps, "returns": [sources[each] for each in returned if each in sources]}


def _spelling(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    if isinstance(target, EdgeOpOverload):
        return str(target._op)
    return f"{target.__module__}.{target.__name__}"


def _types(values: Any) -> list[Any]:
    return [
        [str(each.dtype).removeprefix("torch."), [n if type(n) is int else -1 for n in each.shape]]
        for each in pytree.tree_leaves(values)
        if isinstance(each, torch.Tensor)
    ]


def _run_in_a_child(pte: bytes, inputs: list[Any], expected: list[Any]) -> Json:
    """The runtime aborts on some programs, so each stage is noted before it starts."""
    with tempfile.TemporaryFile("w+") as stages, tempfile.TemporaryFile("w+") as log:
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_SECONDS // 2)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            try:
                _run(
                    pte,
                    inputs,
                    expected,
                    lambda stage: print(json.dumps(stage), file=stages, flush=True),
                )
            except BaseException as error:
                os.write(2, f"{type(error).__name__}: {error}".encode())
            os._exit(0)
        os.waitpid(child, 0)
        stages.seek(0)
        log.seek(0)
        lines = [line.strip()[:240] for line in log if "cpuinfo" not in line]
        return {"outcome": json.loads(stages.readlines()[-1]), "message": "\n".join(lines[:4])}


def _run(pte: bytes, inputs: list[Any], expected: list[Any], begin: Callable[[str], None]) -> None:
    begin("fails to load")
    loaded = Runtime.get().load_program(pte, verification=Verification.Minimal)
    method = loaded.load_method("forward")
    begin("fails to run")
    results = method.execute(inputs)
    begin("wrong results")
    is_narrow = any(
        torch.is_tensor(x) and x.dtype in (torch.float16, torch.bfloat16)
        for x in [*inputs, *expected]
    )
    tolerance = 5e-2 if is_narrow else 2e-3
    torch.testing.assert_close(
        list(results)[-len(expected) :], expected, rtol=tolerance, atol=tolerance, equal_nan=True
    )
    begin("runs")
