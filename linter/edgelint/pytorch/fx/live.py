"""Lints and fixes an ExportedProgram in memory."""

import copy
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.export.graph_signature import InputKind, InputSpec, TensorArgument

from edgelint import results
from edgelint.config.settings import Settings, combine, idle_rules, layer_of
from edgelint.errors import EdgelintError
from edgelint.findings.check import Check, Project
from edgelint.pytorch.fx.constants import compute, name_by_contents
from edgelint.pytorch.fx.reader import read_exported
from edgelint.pytorch.fx.writer import copy_of, fake_mode_of, write_back
from edgelint.pytorch.load.conversions import quantized_samples
from edgelint.worker.protocol import installed_release
from edgelint_passes.analysis.state import mark_shared_state
from edgelint_passes.editing.state import StateChange
from edgelint_passes.ir import Medium, Model, Program, Role, Value
from edgelint_passes.ir.model import Boundary
from edgelint_passes.rules.match import Match

PATH = "<program>"
MatchFilter = Callable[[Match], bool]


def lint(
    exported_program: torch.export.ExportedProgram,
    target: str | Iterable[str] = "generic",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    executorch: str | None = None,
) -> list[results.Finding]:
    """The findings in an ATen, core ATen, edge or lowered program, which is left as it is.

    `executorch` is the release that will lower it, by default the installed one.
    """
    release = executorch or installed_release()
    settings = combine([layer_of(target=target, select=select, ignore=ignore, executorch=release)])
    program = read_exported(expect_program(exported_program))
    mark_shared_state([program], None)
    outcome = _check(program, settings).run()
    if outcome.problems:
        raise EdgelintError(outcome.problems[0])
    for notice in [*outcome.project_notices, *idle_rules([settings])]:
        warnings.warn(notice, stacklevel=2)
    return outcome.findings


def expect_program(given: Any) -> Any:
    if not isinstance(given, torch.export.ExportedProgram):
        raise TypeError(f"expected an ExportedProgram, and not {type(given).__name__}")
    return given


def apply_fixes(program: Program, settings: Settings, wanted: MatchFilter) -> bool:
    """Applies the wanted fixes to a program's graph, and returns whether there were any."""
    check = _check(program, settings)
    check.fix(wanted)
    for fault in check.faults:
        raise EdgelintError(fault)
    for notice in check.silencer.notices:
        warnings.warn(notice, stacklevel=2)
    return bool(check.fixed)


def fixed(
    exported: Any, settings: Settings, wanted: MatchFilter, methods: list[Program] | None = None
) -> tuple[Any, list[Boundary]]:
    """A new program and the I/O that turned integer, or the same program if nothing changed."""
    if has_folded_quantization(exported.graph_module):
        return exported, []
    module = copy_of(exported.graph_module)
    program = read_exported(exported, module)
    mark_shared_state([program], None if methods is None else [program, *methods])
    change = StateChange(program)
    if not apply_fixes(program, settings, wanted):
        return exported, []
    placeholders = module.graph.find_nodes(op="placeholder")
    specs = dict(zip(placeholders, exported.graph_signature.input_specs, strict=True))
    constants: dict[str, Any] = {}

    def store(value: Value, salt: str) -> str:
        tensor = compute(value, exported.state_dict | exported.constants)
        constants[name := name_by_contents(tensor, salt)] = tensor
        return name

    change.settle(store)
    _add_placeholders(program, change.added, constants, specs)
    write_back(program)
    for value in change.dropped:
        module.graph.erase_node(program.graph.raw.nodes[value])
    inputs = [specs[node] for node in module.graph.find_nodes(op="placeholder")]
    boundaries = program.new_boundaries
    return rebuilt(exported, module, boundaries, inputs, constants), boundaries


def rebuilt(
    exported: Any,
    module: Any,
    boundaries: list[Boundary],
    input_specs: list[Any] | None = None,
    new_constants: dict[str, Any] | None = None,
) -> Any:
    """The program with another graph module, and a signature and state to match."""
    module.recompile()
    signature = copy.deepcopy(exported.graph_signature)
    if input_specs is not None:
        signature.input_specs = copy.deepcopy(input_specs)
    returned = module.graph.find_nodes(op="output")[0].args[0]
    for spec, result in zip(signature.output_specs, returned, strict=True):
        if isinstance(result, torch.fx.Node):
            spec.arg = copy.copy(spec.arg)
            spec.arg.name = result.name
    dropped = {spec.target for spec in exported.graph_signature.input_specs}
    dropped -= {spec.target for spec in signature.input_specs}
    state, constants = exported.state_dict, exported.constants | (new_constants or {})
    samples = exported.example_inputs
    return torch.export.ExportedProgram(
        root=module,
        graph=module.graph,
        graph_signature=signature,
        state_dict={name: tensor for name, tensor in state.items() if name not in dropped},
        range_constraints=exported.range_constraints,
        module_call_graph=copy.deepcopy(exported.module_call_graph),
        example_inputs=quantized_samples(samples, boundaries) if samples else samples,
        constants={name: tensor for name, tensor in constants.items() if name not in dropped},
        verifiers=exported.verifiers,
    )


def has_folded_quantization(module: Any) -> bool:
    """Whether a backend moved q/dq into metadata. An apparent no-op may then be requantizing."""
    graphs = (sub.graph for sub in module.modules() if isinstance(sub, torch.fx.GraphModule))
    keys = ("quant_attrs", "input_qparams", "output_qparams")
    return any(node.meta.get(key) for graph in graphs for node in graph.nodes for key in keys)


def _check(program: Program, settings: Settings) -> Check:
    return Check(PATH, Model([program], Medium.LIVE, "memory"), settings, Project())


def _add_placeholders(
    program: Program, added: list[Value], constants: dict[str, Any], specs: dict[Any, Any]
) -> None:
    origins = program.graph.raw
    graph, mode = origins.module.graph, fake_mode_of(origins.module)
    user_inputs = (value for value in program.graph.inputs if value.role is Role.USER)
    # A signature lists state before the caller's inputs.
    if first := next(user_inputs, None):
        anchor = origins.nodes[first]
    else:
        anchor = next(node for node in graph.nodes if node.op != "placeholder")
    for value in added:
        with graph.inserting_before(anchor):
            node = origins.nodes[value] = graph.placeholder(value.name)
        node.meta["val"] = mode.from_tensor(constants[value.state_name], static_shapes=True)
        argument = TensorArgument(node.name)
        specs[node] = InputSpec(InputKind.CONSTANT_TENSOR, argument, value.state_name)
