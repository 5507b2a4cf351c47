"""A quantized program as one graph of tensors, with XNNPACK's blobs opened up.

The rules that read scales then see the same thing in a .pt2 and in a .pte.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from edgelint_passes.analysis.delegates import graph_of
from edgelint_passes.ir import sizes
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.model import Inner, InnerGraph, Program, Quantization
from edgelint_passes.ir.op import MOVES, Op

QUANTIZE, INPUT, STORED, NUMBER = "quantize", "input", "stored", "number"
LAYERS = ("linear", "convolution", "depthwise")
# Their results stay within the range of their first operand.
PASSING = {each.value for each in MOVES} | {"cast", "dropout", "pad", "mean", "max_pool"}
PASSING |= {"avg_pool2d", "adaptive_avg_pool2d", "upsample_bilinear2d", "upsample_nearest2d"}
PASSING |= {"relu", "relu6", "hardtanh", "clamp"}
_WITH_NUMBERS = (Op.ADD, Op.SUB, Op.MUL, Op.DIV)
_MAX_STEPS = 16


class Tensor:
    """A quantize and its dequantize are one tensor, whose `operator` is QUANTIZE."""

    def __init__(self, operator: str, shape: Sequence[sizes.Size], node: Node | None) -> None:
        self.operator, self.node = operator, node  # in a blob, the node is the delegate call
        self.shape = tuple(map(sizes.example, shape))
        self.operands: list[Tensor] = []
        self.readers: list[Tensor] = []
        self.using: Quantization | None = None
        self.value: Value | None = None  # of an input, or of what is stored
        self.scales: Value | None = None  # where each channel of a weight has its own
        self.number = 0.0
        self.is_output = False

    def reads(self, operands: Sequence["Tensor"]) -> "Tensor":
        self.operands = list(operands)
        for each in operands:
            each.readers.append(self)
        return self

    @property
    def is_in_a_blob(self) -> bool:
        return self.node is not None and self.node.op is Op.DELEGATE

    @property
    def source(self) -> "Tensor":
        """The tensor whose elements it holds, perhaps moved and rounded."""
        return [self, *self.behind()][-1]

    def behind(self) -> Iterator["Tensor"]:
        found = self
        for _ in range(_MAX_STEPS):
            if not (found.operands and (found.using or found.operator in PASSING)):
                return
            yield (found := found.operands[0])

    def ahead(self) -> list["Tensor"]:
        """Itself, and the tensors that come to hold its elements."""
        found = [self]
        for each in found:
            passing = (n for n in each.readers if n.using or n.operator in PASSING)
            found += [n for n in passing if n.operands[0] is each and len(found) < 4 * _MAX_STEPS]
        return found

    @property
    def rounding(self) -> Quantization | None:
        """The first that its elements meet."""
        return next((each.using for each in self.ahead() if each.using), None)


def tensors_of(program: Program) -> list[Tensor]:
    """None at all, unless some activation has a fixed scale."""
    is_static = any(
        node.args["delegate"].activations if node.op is Op.DELEGATE else _fixed_by(node)
        for node in program.graph
        if node.op in (Op.QUANTIZE, Op.DELEGATE)
    )
    return _Flattening(program).tensors if is_static else []


def _fixed_by(node: Node) -> Quantization | None:
    """Unlike `quantization.parameters`, also a scale that no fix could rely on."""
    codes = (node.output if node.op is Op.QUANTIZE else node.input).dtype
    match [node.args.get(name) for name in ("scale", "zero_point", "quant_min", "quant_max")]:
        case [int(scale) | float(scale), int(zero_point), int(low), int(high)] if low < high:
            return Quantization(scale, zero_point, low, high, codes) if is_sane(scale) else None
    return None


def is_sane(scale: float) -> bool:
    return 1e-38 < scale < 1e38


class _Flattening:
    def __init__(self, program: Program) -> None:
        self.tensors: list[Tensor] = []
        self._of: dict[Value, Tensor] = {}
        for value in program.graph.inputs:
            tensor = self._of[value] = self._new(STORED if value.is_stored else INPUT, value.shape)
            tensor.value = value
        for node in program.graph:
            inner = graph_of(node)
            results = self._open(node, inner) if inner else self._results_of(node)
            self._of.update(zip(node.outputs, results, strict=True))
        for value in program.graph.output.inputs:
            self._operand(value).is_output = True

    def _new(self, operator: str, shape: Sequence[sizes.Size], node: Node | None = None) -> Tensor:
        self.tensors.append(Tensor(operator, shape, node))
        return self.tensors[-1]

    def _rounded(self, tensor: Tensor, using: Quantization, node: Node) -> Tensor:
        found = self._new(QUANTIZE, tensor.shape, node).reads([tensor])
        found.using = using
        return found

    def _operand(self, argument: Any) -> Tensor:
        if isinstance(argument, Value):
            return self._of.get(argument) or self._new("", argument.shape)
        found = self._new(NUMBER if isinstance(argument, int | float) else "", ())
        found.number = argument if found.operator else 0
        return found

    def _results_of(self, node: Node) -> list[Tensor]:
        if node.op in (Op.QUANTIZE, Op.DEQUANTIZE) and len(node.outputs) == 1:
            return [self._converted(node)]
        has_numbers = node.operator.functional_op in _WITH_NUMBERS
        given = list(node.args.values())[:2] if has_numbers else node.inputs
        name, operands = node.operator.name.removesuffix("_"), list(map(self._operand, given))
        if name == "convolution" and (
            node.args.get("transposed") or "transp" in node.operator.title
        ):
            name = "conv_transpose"
        elif name == "convolution" and node.args["groups"] != 1:
            name = "depthwise" if node.args["weight"].shape[1:2] == (1,) else "grouped"
        return [self._new(name, each.shape, node).reads(operands) for each in node.outputs]

    def _converted(self, node: Node) -> Tensor:
        given, using = self._operand(node.input), _fixed_by(node)
        if node.op is Op.DEQUANTIZE and given.operator == STORED:
            weight, scales = self._new(STORED, given.shape, node), node.args.get("scales")
            weight.value, weight.using = given.value, using
            weight.scales = scales if type(scales) is Value and node.args.get("axis") == 0 else None
            return weight
        is_new = using and (node.op is Op.QUANTIZE or given.using != using)
        return self._rounded(given, using, node) if using and is_new else given

    def _open(self, call: Node, inner: InnerGraph) -> list[Tensor]:
        known = dict(zip(inner.inputs, map(self._operand, call.inputs), strict=True))
        for number, each in known.items():
            using = inner.tensors[number].using
            if using and is_sane(using.scale) and each.operator == INPUT:
                known[number] = self._rounded(each, using, call)
            elif using and each.operator == STORED:
                known[number] = self._inner(
                    inner.tensors[number]._replace(weight=each.value), {}, call
                )
        for number in (*(n for n, each in inner.tensors.items() if each.weight), *inner.order):
            if number not in known:
                known[number] = self._inner(inner.tensors[number], known, call)
        return [known.get(each) or self._new("", (), call) for each in inner.outputs]

    def _inner(self, inner: Inner, known: dict[int, Tensor], call: Node) -> Tensor:
        operands = [known.get(each) or self._new("", (), call) for each in inner.operands]
        using = inner.using if inner.using and is_sane(inner.using.scale) else None
        if inner.weight:
            found = self._new(STORED, inner.shape, call)
            found.value, found.using, found.scales = inner.weight, using, inner.scales
            return found
        is_a_conversion = inner.operator == "cast" and operands
        found = operands[0] if is_a_conversion else self._new(inner.operator, inner.shape, call)
        found = found if is_a_conversion else found.reads(operands)
        return self._rounded(found, using, call) if using else found
