"""Runs a quantized program beside its float twin, node by node, and measures the noise.

The twin is the same graph, in which each quantize and dequantize does nothing, and each weight is
the float one that `convert_pt2e` left in the file.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from edgelint.errors import ModelError, describe
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.pytorch.load.real_inputs import real_inputs
from edgelint.pytorch.load.stored_program import deserialize, stored_programs
from edgelint.pytorch.verify.observations import graph_inputs
from edgelint.pytorch.verify.trials import trials
from edgelint_passes.ir import CONVERSIONS, MOVES, Node, Op, Program, Role
from edgelint_passes.phrases import counted
from edgelint_passes.rules.options import Fidelity, LayerLoss

_EXACT_DB, _CLEAN_DB = 150, 60  # for no noise at all; beyond which a layer is not listed
_BEST_DB = 40  # what 8 bits keep of an ordinary tensor
_HEAD_BYTES, _ALIKE = 4096, 0.5  # elements of a weight; the error at which it is another one


def measure(path: str, name: str, inputs: str | None) -> Fidelity:
    with stored_programs(path) as programs:
        stored = programs[name]
        graph, state, samples = stored.graph(), stored.state(), stored.samples()
    program, exported = read_program(name, parse_json(graph, name)), deserialize(graph, state)
    flat = samples and pytree.tree_leaves(samples)
    real, (description, first) = real_inputs(inputs, program, flat), next(trials(program, samples))
    pair = _Pair(program, exported, state)
    try:
        for arguments in real or [first]:
            with torch.no_grad():
                pair.run(arguments)
    except MemoryError:
        raise
    except Exception as error:
        raise ModelError(f"it does not run beside its float twin: {describe(error)}") from None
    outputs = [
        pair.decibels(getattr(program.graph.outputs[n], "name", "")) for n in program.user_outputs
    ]
    tried = counted(len(real), "real input") if real else description
    return Fidelity(outputs, list(_losses(program, pair)), tried, pair.dequantized)


class _Pair:
    def __init__(self, program: Program, exported: Any, state: dict[str, Any]) -> None:
        self._exported = exported
        self._ours = {value.name: node for node in program.graph for value in node.outputs}
        used = {each.state_name for each in program.state if each.users}
        self._spare = [x for n, x in state.items() if n not in used and x.is_floating_point()]
        self._weights: dict[str, Any] = {}
        self._energies: dict[str, tuple[float, float]] = {}  # of the signal, and of the noise
        self.dequantized = 0

    def decibels(self, name: str) -> float | None:
        signal, noise = self._energies.get(name, (None, 0))
        if signal is None:
            return None
        ratio = 10 * (math.log10(signal) - math.log10(noise)) if signal and noise else math.inf
        return round(max(min(-ratio if noise and not signal else ratio, _EXACT_DB), -_EXACT_DB), 1)

    def run(self, arguments: list[Any]) -> None:
        module = self._exported.graph_module
        quantized, twin = fx.Interpreter(module), fx.Interpreter(module)
        for each in (quantized, twin):
            each.args_iter = iter(graph_inputs(self._exported, arguments))
        for node in (each for each in module.graph.nodes if each.op != "output"):
            found = quantized.env[node] = quantized.run_node(node)
            twin.env[node] = expected = self._in_floats(node, found, twin)
            self._note(node.name, expected, found)
            for done in quantized.user_to_last_uses.get(node, ()):
                del quantized.env[done], twin.env[done]

    def _in_floats(self, node: Any, found: Any, twin: Any) -> Any:
        ours = self._ours.get(node.name)
        if "_assert" in str(node.target):
            return None
        if ours is None or ours.op not in CONVERSIONS:
            return twin.run_node(node)
        given = twin.env[node.args[0]]
        if given.is_floating_point():
            return given
        if ours.input.role is Role.USER:
            return found  # the caller passes integers
        if node.name not in self._weights:
            self._weights[node.name] = self._original_of(found)
            self.dequantized += self._weights[node.name] is None
        return found if self._weights[node.name] is None else self._weights[node.name]

    def _original_of(self, rounded: Any) -> Any:
        """The file does not say which it is, so it is the one that is nearly the same."""
        step = rounded.numel() // _HEAD_BYTES + 1
        seen = rounded.flatten()[::step].double()

        def error(candidate: Any) -> float:
            own = candidate.detach().flatten()[::step].double()
            return float((own - seen).norm() / (own.norm() + 1e-30))

        alike = [each for each in self._spare if each.shape == rounded.shape]
        best = min(alike, key=error, default=None)
        # A weight that was rounded to nothing is known by being the only one of its shape.
        return (
            best
            if best is not None and (error(best) < _ALIKE or not (alike[1:] or seen.any()))
            else None
        )

    def _note(self, name: str, expected: Any, found: Any) -> None:
        pair = (expected, found)
        are_floats = all(isinstance(x, torch.Tensor) and x.is_floating_point() for x in pair)
        if are_floats and expected.shape == found.shape:
            is_finite = expected.isfinite()
            error = (found.double() - expected).nan_to_num(1e30, 1e30, -1e30)
            own = [float(x.where(is_finite, 0).square().sum()) for x in (expected.double(), error)]
            signal, noise = self._energies.get(name, (0, 0))
            self._energies[name] = signal + own[0], noise + own[1]


def _losses(program: Program, pair: _Pair) -> Iterator[LayerLoss]:
    for node in program.graph:
        if node.op in (Op.QUANTIZE, Op.DEQUANTIZE, *MOVES) or not node.outputs:
            continue
        result = pair.decibels(_once_rounded(node).output.name)
        given = [pair.decibels(each.name) for each in node.inputs if not _is_a_weight(each)]
        before = min([max(_BEST_DB, result or 0), *(each for each in given if each is not None)])
        if result is not None and result < _CLEAN_DB and not all(map(_is_a_weight, node.inputs)):
            loss = round(before - result, 1)
            yield LayerLoss(node.name, node.operator.title, node.module, result, loss)
    for value in filter(None, program.user_inputs):
        for node in (each for each in value.users if each.op is Op.QUANTIZE):
            result = pair.decibels(_once_rounded(node).output.name)
            if result is not None and result < _CLEAN_DB:
                yield LayerLoss(
                    node.name,
                    f"input {value.name}",
                    "",
                    result,
                    round(max(_BEST_DB - result, 0), 1),
                )


def _is_a_weight(value: Any) -> bool:
    node = value.made_by(Op.DEQUANTIZE)
    return bool((node.input if node else value).is_stored)


def _once_rounded(node: Node) -> Node:
    """The dequantize after it, or itself."""
    found = node
    for op in CONVERSIONS[node.op is Op.QUANTIZE :]:
        after = next((each for each in found.output.users if each.op is op), None)
        if after is None:
            return node
        found = after
    return found
