"""Runs a quantized program beside its float reference, node by node, and measures the noise.

The reference is the same graph, in which each quantize and dequantize does nothing, and each weight
is the float one that `convert_pt2e` left in the file.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from edgelint.errors import ModelError, describe
from edgelint.pytorch.load.loaded_pte import loaded_as_planned
from edgelint.pytorch.load.real_inputs import real_inputs
from edgelint.pytorch.load.stored_program import deserialize, read_stored
from edgelint.pytorch.lower.expectations import in_runtime_layout
from edgelint.pytorch.measure.noise import Noise
from edgelint.pytorch.verify.observations import graph_inputs
from edgelint.pytorch.verify.trials import trials
from edgelint_passes.ir import CONVERSIONS, MOVES, Node, Op, Program, Role
from edgelint_passes.phrases import counted
from edgelint_passes.rules.options import Fidelity, LayerLoss

_CLEAN_DB = 60  # a layer above this is not listed
_BEST_DB = 40  # what 8 bits keep of an ordinary tensor
_SAMPLED_ELEMENTS = 4096  # of a weight, to find its float original
_ALIKE = 0.5  # the relative error from which a float weight is not the original


def measure(path: str, name: str, inputs: str | None, lowered: str | None) -> Fidelity:
    """With `lowered`, the outputs are the runtime's, whose kernels may quantize otherwise."""
    program, graph, state, samples = read_stored(path, name)
    exported = deserialize(graph, state)
    flat = samples and pytree.tree_leaves(samples)
    real, (description, first) = real_inputs(inputs, program, flat), next(trials(program, samples))
    pair, file = _Pair(program, exported, state), loaded_as_planned(lowered) if lowered else None
    try:
        for arguments in real or [first]:
            with torch.no_grad():
                expected = pair.run(arguments)
            if file:
                results = file.call("forward", list(map(in_runtime_layout, arguments)))
                for place in program.user_outputs:  # counted from the end, as state comes first
                    pair.noise.add(place, expected[place], results[place - len(expected)])
                if len(expected) > len(program.user_outputs):
                    file.unload()  # the reference starts each call with fresh state too
    except MemoryError:
        raise
    except Exception as error:
        raise ModelError(f"it does not run beside its float reference: {describe(error)}") from None
    names = [getattr(program.graph.outputs[place], "name", "") for place in program.user_outputs]
    outputs = list(map(pair.noise.decibels, names))
    tried = counted(len(real), "real input") if real else description
    found = Fidelity(outputs, list(_losses(program, pair)), tried, pair.dequantized)
    on_the_runtime = list(map(pair.noise.decibels, program.user_outputs))
    return found._replace(outputs=on_the_runtime, in_torch=outputs) if file else found


class _Pair:
    def __init__(self, program: Program, exported: Any, state: dict[str, Any]) -> None:
        self._exported = exported
        self._ours = {value.name: node for node in program.graph for value in node.outputs}
        used = {value.state_name for value in program.state if value.users}
        self._spare = [x for n, x in state.items() if n not in used and x.is_floating_point()]
        self._weights: dict[str, Any] = {}
        self.noise = Noise()
        self.dequantized = 0

    def run(self, arguments: list[Any]) -> list[Any]:
        """Returns the outputs of the reference's graph."""
        module = self._exported.graph_module
        quantized, reference = fx.Interpreter(module), fx.Interpreter(module)
        for interpreter in (quantized, reference):
            interpreter.args_iter = iter(graph_inputs(self._exported, arguments))
        for node in (node for node in module.graph.nodes if node.op != "output"):
            actual = quantized.env[node] = quantized.run_node(node)
            reference.env[node] = expected = self._in_floats(node, actual, reference)
            self.noise.add(node.name, expected, actual)
            for done in quantized.user_to_last_uses.get(node, ()):
                del quantized.env[done], reference.env[done]
        return list(reference.run_node(module.graph.output_node()))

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


def _losses(program: Program, pair: _Pair) -> Iterator[LayerLoss]:
    for node in program.graph:
        if node.op in (Op.QUANTIZE, Op.DEQUANTIZE, *MOVES) or not node.outputs:
            continue
        result = pair.noise.decibels(_after_rounding(node).output.name)
        given = [
            pair.noise.decibels(value.name) for value in node.inputs if not _is_a_weight(value)
        ]
        before = min([max(_BEST_DB, result or 0), *(db for db in given if db is not None)])
        if result is not None and result < _CLEAN_DB and not all(map(_is_a_weight, node.inputs)):
            loss = round(before - result, 1)
            yield LayerLoss(node.name, node.operator.title, node.module, result, loss)
    for value in filter(None, program.user_inputs):
        for node in (user for user in value.users if user.op is Op.QUANTIZE):
            result = pair.noise.decibels(_after_rounding(node).output.name)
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
