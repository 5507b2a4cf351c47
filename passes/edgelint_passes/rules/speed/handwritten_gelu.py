import math
from collections.abc import Iterator

from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.analysis.polynomials import ARITHMETIC, Expansion, Polynomial
from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import FLOAT32, Node, Op, Value
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note
from edgelint_passes.targets.target import Target

_MAX_STEPS = 8
_HALF_X_TIMES_ONE_PLUS = {(1, 0): 0.5, (1, 1): 0.5}


class HandwrittenGelu(Rule):
    """GELU that is written out with `erf` or `tanh`, as GPT-2 and T5 do.

        0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3)))

    `erf` and the cube run on the CPU, and the rest goes over the tensor six times. The rounding fix
    calls `gelu` for the form with `erf`. The other becomes x / (1 + exp(...)), because XNNPACK 1.4
    computes `gelu(approximate="tanh")` with `erf`, which is a different function.

    In PyTorch on a processor with AVX-512, `gelu` itself overflows above 1.7e38.
    """

    name = "handwritten-gelu"
    usual = Variant(note("each step is a pass over the tensor, and some run on the CPU"))
    roots = (Op.ERF, Op.TANH, Op.POW)
    impact = Impact.BOTTLENECK
    advice = "call F.gelu"

    def runs_on(self, target: Target) -> bool:
        return target.speeds is not None

    def check(self, node: Node, graph: Context) -> Match | None:
        if node.op is Op.POW:  # before slow-operator rewrites the cube alone
            ends = (reader for step in _later(node.output) for reader in step.output.readers)
            node = next((end for end in ends if end.op is Op.TANH), node)
        if node.op is Op.POW or graph.is_rewritten(node):
            return None
        if node.input.dtype is not FLOAT32 or graph.aliasing[node.output].last_write != NEVER:
            return None
        for x in _earlier(node.input):
            inner = Expansion([x], graph)
            if graph.aliasing[x].last_write == NEVER and (argument := inner.of(node.input)):
                for last in _later(node.output):
                    outer = Expansion([x, node.output], graph)
                    if outer.of(last.output) == _HALF_X_TIMES_ONE_PLUS:
                        nodes = list(dict.fromkeys([node, *inner.nodes, *outer.nodes]))
                        return self._found(x, argument, nodes, last, graph)
        return None

    def _found(
        self, x: Value, argument: Polynomial, nodes: list[Node], last: Node, graph: Context
    ) -> Match | None:
        result, edits = last.output, None
        if graph.aliasing[result].marks or not result.type.is_dense:
            return None
        with graph.builder(like=last) as build:
            if gelu := _gelu(nodes[0].op, x, argument, build, graph):
                edits = build.replace(last, build.laid_out_as(gelu, result.type))
        message = f"computes GELU of {x.type} in {len(nodes)} steps"
        if not edits or not graph.pays(edits):
            return None
        return self.match(nodes, message, Fix.rounding(edits))

    def time_lost(self, match: Match, graph: Context) -> float:
        return graph.forecast.time_saved_by(match.fix.edits) if match.fix else 0


def _earlier(value: Value) -> Iterator[Value]:
    reached = [value]
    for result in reached:
        node = result.made_by(*ARITHMETIC) if len(reached) < 2 * _MAX_STEPS else None
        new = [x for x in (node.inputs if node else ()) if x.type[:2] == value.type[:2]]
        yield from new
        reached += new


def _later(value: Value) -> Iterator[Node]:
    for _ in range(_MAX_STEPS):
        readers = value.readers
        if len(readers) != 1 or readers[0].op not in ARITHMETIC:
            return
        yield readers[0]
        value = readers[0].output


def _gelu(op: Op, x: Value, argument: Polynomial, build: Builder, graph: Context) -> Value | None:
    linear, cubic = argument.get((1,), 0), argument.get((3,), 0)
    if op is Op.ERF:
        is_gelu = len(argument) == 1 and math.isclose(linear, 0.5**0.5, rel_tol=1e-7)
        return build.gelu(x, "none") if is_gelu else None
    if len(argument) != 2 or not (1e-6 < linear < 1e6 and 1e-6 < cubic < 1e6):
        return None
    # (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), and -2u is -2 * cubic * x * (x * x + linear / cubic).
    factor = build.sub(build.square(x), -linear / cubic)
    exponent = build.div(x, build.div(build.number(-0.5 / cubic), factor))
    return build.div(x, build.sub(build.unary(Op.EXP, exponent), -1))
