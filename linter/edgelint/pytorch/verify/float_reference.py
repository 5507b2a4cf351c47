"""Runs a quantized program beside its float reference, node by node, and measures the noise.

The reference is the same graph, in which each quantize and dequantize does nothing, and each weight
is the float one that `convert_pt2e` left in the file.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from edgelint.errors import ModelError, describe
from edgelint.pytorch.load.real_inputs import real_inputs
from edgelint.pytorch.load.stored_program import deserialize, read_stored
from edgelint.pytorch.verify.observations import graph_inputs
from edgelint.pytorch.verify.trials import trials
from edgelint_passes.ir import CONVERSIONS, MOVES, Node, Op, Program, Role
from edgelint_passes.phrases import counted
from edgelint_passes.rules.options import Fidelity, LayerLoss

_EXACT_DB = 150  # reported for no noise at all
_CLEAN_DB = 60  # a layer above this is not listed
_BEST_DB = 40  # what 8 bits keep of an ordinary tensor
_SAMPLED_ELEMENTS = 4096  # of a weight, to find its float original
_ALIKE = 0.5  # the relative error from which a float weight is not the original


def measure(path: str, name: str, inputs: str | None) -> Fidelity:
    program, graph, state, samples = read_stored(path, name)
    exported = deserialize(graph, state)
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
        raise ModelError(f"it does not run beside its float reference: {describe(error)}") from None
    names = [getattr(program.graph.outputs[place], "name", "") for place in program.user_outputs]
    outputs = [pair.decibels(name) for name in names]
    tried = counted(len(real), "real input") if real else description
    return Fidelity(outputs, list(_losses(program, pair)), tried, pair.dequantized)


class _Pair:
    def __init__(self, program: Program, exported: Any, state: dict[str, Any]) -> None:
        self._exported = exported
        self._ours = {value.name: node for node in program.graph for value in node.outputs}
        used = {value.state_name for value in program.state if value.users}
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
        quantized, reference = fx.Interpreter(module), fx.Interpreter(module)
        for interpreter in (quantized, reference):
            interpreter.args_iter = iter(graph_inputs(self._exported, arguments))
        for node in (node for node in module.graph.nodes if node.op != "output"):
            actual = quantized.env[node] = quantized.run_node(node)
            reference.env[node] = expected = self._in_floats(node, actual, reference)
            self._note(node.name, expected, actual)
            for done in quantized.user_to_last_uses.get(node, ()):
                del quantized.env[done], reference.env[done]

    def _in_floats(self, node: Any, actual: Any, reference: Any) -> Any:
        ours = self._ours.get(node.name)
        if "_assert" in str(node.target):
            return None
        if ours is None or ours.op not in CONVERSIONS:
            return reference.run_node(node)
        given = reference.env[node.args[0]]
        if given.is_floating_point():
            return given
        if ours.input.role is Role.USER:
            return actual  # the caller passes integers
        if node.name not in self._weights:
            self._weights[node.name] = self._original_of(actual)
            self.dequantized += self._weights[node.name] is None
        return actual if self._weights[node.name] is None else self._weights[node.name]

    def _original_of(self, rounded: Any) -> Any:
        """The unused float weight nearest to a dequantized one. The file does not link them."""
        step = rounded.numel() // _SAMPLED_ELEMENTS + 1
        seen = rounded.flatten()[::step].double()

        def error(candidate: Any) -> float:
            own = candidate.detach().flatten()[::step].double()
            return float((own - seen).norm() / (own.norm() + 1e-30))

        alike = [weight for weight in self._spare if weight.shape == rounded.shape]
        best = min(alike, key=error, default=None)
        # A weight that was rounded to nothing is known by being the only one of its shape.
        is_match = best is not None and (error(best) < _ALIKE or not (alike[1:] or seen.any()))
        return best if is_match else None

    def _note(self, name: str, expected: Any, actual: Any) -> None:
        pair = (expected, actual)
        are_floats = all(isinstance(x, torch.Tensor) and x.is_floating_point() for x in pair)
        if are_floats and expected.shape == actual.shape:
            is_finite = expected.isfinite()
            error = (actual.double() - expected).nan_to_num(1e30, 1e30, -1e30)
            own = [float(x.where(is_finite, 0).square().sum()) for x in (expected.double(), error)]
            signal, noise = self._energies.get(name, (0, 0))
            self._energies[name] = signal + own[0], noise + own[1]


def _losses(program: Program, pair: _Pair) -> Iterator[LayerLoss]:
    for node in program.graph:
        if node.op in (Op.QUANTIZE, Op.DEQUANTIZE, *MOVES) or not node.outputs:
            continue
        result = pair.decibels(_after_rounding(node).output.name)
        given = [pair.decibels(value.name) for value in node.inputs if not _is_a_weight(value)]
        before = min([max(_BEST_DB, result or 0), *(db for db in given if db is not None)])
        if result is not None and result < _CLEAN_DB and not all(map(_is_a_weight, node.inputs)):
            loss = round(before - result, 1)
            yield LayerLoss(node.name, node.operator.title, node.module, result, loss)
    for value in filter(None, program.user_inputs):
        for node in (user for user in value.users if user.op is Op.QUANTIZE):
            result = pair.decibels(_after_rounding(node).output.name)
            if result is not None and result < _CLEAN_DB:
                loss = round(max(_BEST_DB - result, 0), 1)
                yield LayerLoss(node.name, f"input {value.name}", "", result, loss)


def _is_a_weight(value: Any) -> bool:
    node = value.made_by(Op.DEQUANTIZE)
    return bool((node.input if node else value).is_stored)


def _after_rounding(node: Node) -> Node:
    """The dequantize that ends the q/dq pair after a node, or the node if there is none."""
    last = node
    for op in CONVERSIONS[node.op is Op.QUANTIZE :]:
        after = next((user for user in last.output.users if user.op is op), None)
        if after is None:
            return node
        last = after
    return last
