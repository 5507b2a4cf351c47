"""How Arm's backends lower, since all of them go through TOSA."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from edgelint_passes.analysis import padding, pooling, quantization, weights
from edgelint_passes.ir import (
    BFLOAT16,
    BOOL,
    CONVERSIONS,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    Graph,
    Node,
    Op,
    Value,
)
from edgelint_passes.lowering.backend import Backend, Refusals
from edgelint_passes.lowering.conditions import Answers, Faults, Supports
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.outcomes import Failure, Refusal, crash
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.patterns.expressions import (
    Expression,
    Var,
    chain,
)
from edgelint_passes.patterns.matcher import lookthrough

supports, fault = Supports(), Faults()
on_floats, on_ethos_u, on_u55 = Supports(), Supports(), Supports()
_OPERATORS = ReleaseTable("tosa")
_MAX_RANK = 6
_COMPUTED_AHEAD = (Op.FULL, Op.FULL_LIKE, Op.ARANGE, Op.SCALAR_TENSOR)
_FUSED_INTO_A_LAYER = (Op.RELU, Op.HARDTANH)


def _unless(holds: object, otherwise: str, advice: str | None = None) -> Refusal | None:
    return None if holds else Refusal(otherwise, advice)


def _tensors(node: Node) -> list[Value]:
    return [each for each in (*node.inputs, *node.outputs) if each.is_tensor]


@on_ethos_u()
@on_floats(until=Release(1, 5))
@on_floats(Op.VIEW, Op.PAD, Op.SLICE, since=Release(1, 5))
def dynamic_size(node: Node) -> Refusal | None:
    is_static = node.op in CONVERSIONS or all(each.type.is_static for each in _tensors(node))
    return _unless(is_static, "it has a dynamic size", "export with static sizes")


@on_floats(since=Release(1, 5))
def size_as_an_argument(node: Node) -> Refusal | None:
    holds = all(each.is_tensor for each in node.inputs)
    return _unless(holds, "it is given a dynamic size", "export with static sizes")


@on_floats(Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE)
def comparison_of_integers(node: Node) -> Refusal | None:
    holds = node.input.dtype not in (INT32, INT64)
    return _unless(holds, "TOSA's profile for floats compares no wide integers", "compare floats")


@supports()
def rank(node: Node) -> Refusal | None:
    holds = all(len(each.shape) <= _MAX_RANK for each in _tensors(node))
    return _unless(holds, f"it has more than {_MAX_RANK} dimensions", "merge some of them")


@supports()
def dtypes(node: Node) -> Refusal | None:
    odd = next(
        (each.dtype for each in _tensors(node) if each.dtype in (BFLOAT16, FLOAT64, UINT8)), None
    )
    return _unless(odd is None, f"it is in {odd}", "export the model in float32")


@supports(looks_around=True)
def wide_integers(node: Node) -> Refusal | None:
    """Stored ones are narrowed ahead, and so are those that a constant is made of."""
    given = (v for v in node.inputs if not (v.is_stored or v.made_by(*_COMPUTED_AHEAD)))
    made = (each for each in node.outputs if each.users)
    if node.op in _COMPUTED_AHEAD:
        made = (v for each in made for user in each.users for v in user.outputs or [each])
    is_narrow = all(each.dtype is not INT64 for each in (*given, *made))
    return _unless(is_narrow, "TOSA has no int64", "pass indices as int32")


@supports(Op.CONVOLUTION, looks_around=True)
def transposed_convolution(node: Node) -> Refusal | None:
    if not node.args["transposed"]:
        return None
    codes = node.args["weight"].made_by(Op.DEQUANTIZE)
    if node.args["groups"] != 1 and codes and "axis" in codes.args:
        advice = "quantize that layer with get_symmetric_quantization_config(is_per_channel=False)"
        return Refusal(
            "TOSA's transposed convolution in groups takes one scale for its weight", advice
        )
    is_plain = set(node.args["dilation"]) == {1} and len(node.input.shape) == 4
    advice = "make it a ConvTranspose2d without dilation"
    return _unless(is_plain, "TOSA's transposed convolution is 2-D, without dilation", advice)


@supports(Op.MAX_POOL)
def dilated_pool(node: Node) -> Refusal | None:
    holds = all(1 in (each.dilation, each.stride) for each in pooling.windows(node) or ())
    return _unless(holds, "TOSA's max-pool has a dilation or a stride, and not both")


@supports(Op.MAX_POOL, looks_around=True)
def pool_indices(node: Node) -> Refusal | None:
    return _unless(not pooling.reads_indices(node), "max-pool's indices are read")


@on_u55()
def booleans(node: Node) -> Refusal | None:
    return _unless(
        all(each.dtype is not BOOL for each in _tensors(node)), "the U55 has no booleans"
    )


@on_u55(Op.CONVOLUTION)
def convolution_stride(node: Node) -> Refusal | None:
    args, strides = node.args, node.args["stride"]
    if args["transposed"]:
        return _unless(
            set(strides) in ({1}, {2}), "the U55's transposed convolution has a stride of 1 or 2"
        )
    is_bare = not any(args["padding"]) and set(args["dilation"]) == {1}
    return _unless(max(strides) <= 3 or is_bare, "the U55 pads no convolution with a stride over 3")


@on_u55(Op.AVG_POOL2D, Op.MAX_POOL)
def pool_stride(node: Node) -> Refusal | None:
    strides = node.args["stride"] or node.args["kernel_size"]
    return _unless(max(strides) <= 3, "the U55's pools have a stride of at most 3")


@lookthrough
def _converted(source: Var) -> Expression:
    return chain(*CONVERSIONS)(source.where(lambda x: not x.made_by(*CONVERSIONS)))


@fault(Op.CONVOLUTION, looks_around=True)
def computed_weight(node: Node) -> Failure | None:
    converted = _converted.of(node.args["weight"])
    weight = converted["source"] if converted else node.args["weight"]
    found = crash("Arm's backends need a convolution's weight to be stored", "make it a parameter")
    return None if weights.comes_from_weights(weight) else found


@fault(Op.PAD, until=Release(1, 6))
def negative_pad(node: Node) -> Failure | None:
    return (
        crash("TOSA has no negative pad", "crop by slicing")
        if padding.is_negative_pad(node)
        else None
    )


@fault(Op.RELU)
def relu_of_integers(node: Node) -> Failure | None:
    found = crash(f"TOSA has no relu of {node.output.dtype}", "compute it in float32")
    return found if node.output.dtype is INT32 else None


@fault(Op.LOGICAL_NOT, Op.LOGICAL_AND, Op.LOGICAL_OR, "logical_xor", Op.ANY)
def logic_of_numbers(node: Node) -> Failure | None:
    found = crash(f"TOSA's {node.operator.title} takes only booleans", "compare with zero first")
    return None if all(each.dtype is BOOL for each in node.inputs) else found


@fault(looks_around=True)
def weights_of_torchao(node: Node) -> Failure | None:
    found = crash("Arm's backends cannot read torchao's weights", "use the backend's own quantizer")
    return found if quantization.reads_from_torchao(node) else None


class Tosa(Backend):
    title, supports, faults = "TOSA", supports, fault
    profile: ClassVar[str]
    limits: ClassVar[tuple[Supports, ...]]  # of the profile or the chip, beside TOSA's own
    checks_the_dialect, enters_branches = (), True

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._limits = [Answers(each, runtime.release) for each in self.limits]

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        found = (each(node, like) for each in self._limits)
        return super().refusal(node, like) or next(filter(None, found), None)

    def knows(self, full_name: str) -> bool:
        return self.profile in (_OPERATORS.get(full_name, self.release) or ())

    def insists_on(self, part: EdgeNode) -> bool:
        return False

    def refusal_of_a_call(self, members: Sequence[EdgeNode]) -> Refusal | None:
        is_idle = all(map(_computes_nothing, members))
        return (
            Refusal("it would be all of a delegate call, and computes nothing") if is_idle else None
        )


class FloatTosa(Tosa):
    profile, limits = "FP", (on_floats,)
    kept = frozenset(
        f"aten.{each}.default"
        for each in ("celu", "eye", "logit", "linear", "linspace", "pad", "selu")
    )


class IntegerTosa(Tosa):
    profile = "INT"
    limits: ClassVar[tuple[Supports, ...]] = (on_ethos_u,)
    kept = frozenset(
        f"aten.{each}.default"
        for each in ("hardsigmoid", "hardswish", "linear", "silu", "pad", "logit")
    )

    def keeps(self, part: EdgeNode) -> bool:
        return all(each.made_by(Op.DEQUANTIZE) for each in part.inputs[:2])

    def regroup(self, graph: Graph, refusals: Refusals) -> Iterator[Sequence[Node]]:
        """A conversion goes into the delegate only with the operators on the side of its floats."""
        parts = edge_nodes_of(graph)
        is_quantized = quantization.quantized_among(parts)
        for part in (each for each in parts if each.op not in CONVERSIONS):
            is_float = any(each.dtype.is_float for each in _tensors(part))
            if is_float and not (is_quantized(part) or _is_a_quantized_constant(part)):
                refusals[part] = Refusal(f"it is not quantized, and {self.title} has only integers")
        layers = (each for each in parts if each.op is Op.CONVOLUTION and each not in refusals)
        for part in layers if self.runtime.release < Release(1, 6) else ():
            for after in part.output.users:
                if after.op in _FUSED_INTO_A_LAYER and not _is_fused(after):
                    reason = f"its {after.operator.title} has a scale whose lowest code is not zero"
                    refusals |= dict.fromkeys([part, after], Refusal(reason))
        for part in parts:
            if part.op is Op.QUANTIZE:
                near = [part.input.producer]
            else:
                near = list(part.output.users) if part.op is Op.DEQUANTIZE else []
            if any(each is None or each is graph.output or each in refusals for each in near):
                refusals.setdefault(part, Refusal("it converts for the CPU"))
        return iter(())


class EthosU85Backend(IntegerTosa):
    title, delegate = "Ethos-U85", "EthosUBackend"


class EthosU55Backend(EthosU85Backend):
    title, profile, limits = "Ethos-U55", "U55", (on_ethos_u, on_u55)


class VgfBackend(FloatTosa):
    delegate = "VgfBackend"


def _is_a_quantized_constant(node: Node) -> bool:
    return node.op in _COMPUTED_AHEAD and all(each.op is Op.QUANTIZE for each in node.output.users)


def _is_fused(activation: Node) -> bool:
    """A layer's integers stand for its activation's, if the lowest code is zero."""
    found = [quantization.parameters(each) for each in activation.output.users]
    return all(each and each.zero_point == each.quant_min for each in found)


def _computes_nothing(node: Node) -> bool:
    if node.op in (Op.EXPAND, Op.SQUEEZE):
        return node.input.shape == node.output.shape
    return node.op in (*CONVERSIONS, Op.VIEW, Op.CLONE, Op.ALIAS, Op.DETACH)
