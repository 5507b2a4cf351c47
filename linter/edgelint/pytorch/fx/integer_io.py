"""`float-io`'s fix as a pass, for programs before and after lowering."""

import copy
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.delegate import executorch_call_delegate
from executorch.exir.pass_base import ExportedProgramPassBase, ExportedProgramPassResult
from executorch.exir.passes.spec_prop_pass import make_spec
from executorch.exir.tensor import scalar_type_enum
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from edgelint.config.settings import Settings
from edgelint.pytorch.fx import live
from edgelint.pytorch.fx.reader import read_exported
from edgelint.pytorch.fx.writer import copy_of, refresh_output, retype
from edgelint_passes.editing.edits import Record, Retype
from edgelint_passes.ir import Quantization, dtypes
from edgelint_passes.ir.model import QUANTIZATION_GETTERS, Boundary
from edgelint_passes.rules.match import Match

_SETTINGS = Settings(selected=frozenset(["float-io"]))
_QNN_TAG = "q_tensor_io"  # the dtype that Qualcomm's lowering has compiled a tensor for
Place = tuple[str, int]  # side and position


class QuantizationParameters(NamedTuple):
    """real = (quantized - zero_point) * scale"""

    scale: float
    zero_point: int
    quant_min: int
    quant_max: int
    dtype: torch.dtype


def quantized_io_pass() -> "QuantizedIoPass":
    """A pass that makes a quantized program take and return integers. Use one for each method."""
    return QuantizedIoPass()


class QuantizedIoPass(ExportedProgramPassBase):  # type: ignore[misc]
    """Once it has run, `inputs` and `outputs` hold the parameters by position."""

    def __init__(self) -> None:
        self.inputs: dict[int, QuantizationParameters] = {}
        self.outputs: dict[int, QuantizationParameters] = {}
        self._constant_methods: dict[str, Any] = {}

    def constant_methods(self) -> dict[str, Any]:
        """The parameters under ExecuTorch's own names, to store in the .pte.

        The pass fills this dictionary when it runs, so the same lowering call can take both.
        """
        return self._constant_methods

    def call(self, exported_program: Any) -> Any:
        program, boundaries = live.fixed(exported_program, _SETTINGS, lambda match: True)
        if any(node.target is executorch_call_delegate for node in program.graph.nodes):
            lowered = _Lowered(program)
            inner = lowered.make_boundary_integer()
            if lowered.is_changed:
                program = live.rebuilt(program, lowered.module, inner)
                boundaries = boundaries + inner
        for side, position, _, (scale, zero_point, low, high, dtype) in boundaries:
            torch_dtype = getattr(torch, dtype.name)
            qparams = QuantizationParameters(scale, zero_point, low, high, torch_dtype)
            (self.inputs if side == "input" else self.outputs)[position] = qparams
            numbers = (scale, zero_point, low, high, int(scalar_type_enum(torch_dtype)))
            for key, number in zip(QUANTIZATION_GETTERS, numbers, strict=True):
                self._constant_methods[f"{side}{position}_{key}"] = number
        return ExportedProgramPassResult(program, program is not exported_program)


class _Lowered:
    """A program whose conversions are inside its delegates, which are then compiled again."""

    def __init__(self, program: Any) -> None:
        self.module, self.is_changed = copy_of(program.graph_module), False
        self._signature = program.graph_signature
        self._graph = self.module.graph
        self._calls = self._graph.find_nodes(op="call_function", target=executorch_call_delegate)
        self._output = self._graph.find_nodes(op="output")[0]

    def make_boundary_integer(self) -> list[Boundary]:
        programs = {call: self._lowered_module(call).original_module for call in self._calls}
        options = {call: _integer_ports(program) for call, program in programs.items()}
        chosen: dict[Any, set[Place]] = {}
        boundaries = []
        for side, position, node in self._boundary():
            ports = self._ports(side, node)
            agreed = {options[call].get(place) for call, place in ports}
            if _QNN_TAG in node.meta:
                qparams = _tagged_parameters(node)
                self._retype(node, node.meta[_QNN_TAG])
            elif len(agreed) == 1 and (qparams := agreed.pop()):
                for call, place in ports:
                    chosen.setdefault(call, set()).add(place)
                self._retype(node, getattr(torch, qparams.dtype.name))
            else:
                continue
            boundaries += [Boundary(side, position, node.name, qparams)] if qparams else []
        for call, places in chosen.items():
            self._compile_again(call, places)
        for node in self._graph.nodes:
            self._refresh_meta(node)
        return boundaries

    def _boundary(self) -> Iterator[tuple[str, int, Any]]:
        placeholders = self._graph.find_nodes(op="placeholder")
        inputs = zip(self._signature.input_specs, placeholders, strict=True)
        outputs = zip(self._signature.output_specs, self._output.args[0], strict=True)
        passed = [node for spec, node in inputs if spec.kind is InputKind.USER_INPUT]
        returned = [node for spec, node in outputs if spec.kind is OutputKind.USER_OUTPUT]
        for side, nodes in (("input", passed), ("output", returned)):
            for position, node in enumerate(nodes):
                if isinstance(node, torch.fx.Node):
                    yield side, position, node

    def _ports(self, side: str, node: Any) -> list[tuple[Any, Place]]:
        """The delegate inputs or outputs that a node is. Empty if anything else uses it."""
        if side == "output":
            is_a_result = node.target is operator.getitem and node.args[0] in self._calls
            is_only_use = is_a_result and len(node.users) == 1
            return [(node.args[0], (side, node.args[1]))] if is_only_use else []
        if not all(user in self._calls for user in node.users):
            return []
        return [
            (call, (side, position))
            for call in node.users
            for position, argument in enumerate(call.args[1:])
            if argument is node
        ]

    def _lowered_module(self, call: Any) -> Any:
        return getattr(self.module, call.args[0].target)

    def _retype(self, node: Any, dtype: Any) -> None:
        if node.meta["val"].dtype != dtype:
            retype(node, dtype)
            self.is_changed = True

    def _compile_again(self, call: Any, places: set[Place]) -> None:
        old = self._lowered_module(call)
        inner, _ = live.fixed(
            old.original_module, _SETTINGS, lambda match: _boundary_of(match)[:2] in places
        )
        new = to_backend(old.backend_id, inner, old.compile_specs)
        new.meta = copy.copy(old.meta) | new.meta
        setattr(self.module, call.args[0].target, new)

    def _refresh_meta(self, node: Any) -> None:
        """Updates a node's `val` and `spec`. Memory planning trusts a delegate call's `spec`."""
        if node is self._output:
            refresh_output(node)
        if node not in self._calls:
            return
        for getitem in node.users:
            retype(getitem, getitem.meta["val"].dtype)
        old = [spec.dtype for spec in pytree.tree_leaves(node.meta.get("spec", ()))]
        node.meta["spec"] = pytree.tree_map(make_spec, tuple(node.meta["val"]))
        self.is_changed |= bool(old) and old != [spec.dtype for spec in node.meta["spec"]]


def _boundary_of(match: Match) -> Boundary:
    edits = match.fix.edits if match.fix else ()
    return next(edit.boundary for edit in edits if isinstance(edit, Record))


def _integer_ports(program: Any) -> dict[Place, Quantization]:
    """Which of a delegate's own inputs and outputs could be integers."""
    trial = read_exported(program)
    if not live.has_folded_quantization(program.graph_module):
        live.apply_fixes(trial, _SETTINGS, _passes_no_view)  # edits the rules' graph, and not FX's
    return {(side, position): qparams for side, position, _, qparams in trial.new_boundaries}


def _passes_no_view(match: Match) -> bool:
    """Whether a fix retypes no view. In a delegate, a view of plain integers has no scale."""
    edits = match.fix.edits if match.fix else ()
    return not any(isinstance(edit, Retype) and edit.value.producer for edit in edits)


def _tagged_parameters(node: Any) -> Quantization | None:
    folded = node.meta.get("quant_attrs") or {}
    match folded:
        case {"scale": scale, "zero_point": zero_point, "quant_min": low, "quant_max": high}:
            dtype = dtypes.named(str(node.meta[_QNN_TAG]).removeprefix("torch."))
            return Quantization(scale, zero_point, low, high, dtype)
    return None
