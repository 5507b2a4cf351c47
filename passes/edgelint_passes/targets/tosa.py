"""How Arm's backends lower, since all of them go through TOSA."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from edgelint_passes.analysis import pool_pads, pools, quantization, weights
from edgelint_passes.ir import CONVERSIONS, Graph, Node, Op, Value
from edgelint_passes.ir.dtypes import BFLOAT16, BOOL, FLOAT64, INT32, INT64, UINT8
from edgelint_passes.lowering.backend import Backend, Refusals, aten_defaults
from edgelint_passes.lowering.conditions import ConditionCache, Faults, Supports
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.outcomes import Failure, Refusal, crash
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.patterns.expressions import Expression, Var, chain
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
    return [value for value in (*node.inputs, *node.outputs) if value.is_tensor]


@on_ethos_u()
@on_floats(until=Release(1, 5))
@on_floats(Op.VIEW, Op.PAD, Op.SLICE, since=Release(1, 5))
def dynamic_size(node: Node) -> Refusal | None:
    is_static = node.op in CONVERSIONS or all(value.type.is_static for value in _tensors(node))
    return _unless(is_static, "it has a dynamic size", "export with static sizes")


@on_floats(since=Release(1, 5))
def size_as_an_argument(node: Node) -> Refusal | None:
    holds = all(value.is_tensor for value in node.inputs)
    return _unless(holds, "it is given a dynamic size", "export with static sizes")


@on_floats(Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE)
def comparison_of_integers(node: Node) -> Refusal | None:
    holds = node.input.dtype not in (INT32, INT64)
    return _unless(holds, "TOSA's profile for floats compares no wide integers", "compare floats")


@supports()
def rank(node: Node) -> Refusal | None:
    holds = all(len(value.shape) <= _MAX_RANK for value in _tensors(node))
    return _unless(holds, f"it has more than {_MAX_RANK} dimensions", "merge some of them")


@supports()
def dtypes(node: Node) -> Refusal | None:
    used = (value.dtype for value in _tensors(node))
    odd = next((dtype for dtype in used if dtype in (BFLOAT16, FLOAT64, UINT8)), None)
    return _unless(odd is None, f"it is in {odd}", "export the model in float32")


@supports(reads_neighbours=True)
def wide_integers(node: Node) -> Refusal | None:
    """Stored int64 tensors and generated constants are exempt: lowering narrows them to int32."""
    given = (v for v in node.inputs if not (v.is_stored or v.made_by(*_COMPUTED_AHEAD)))
    made = (value for value in node.outputs if value.users)
    if node.op in _COMPUTED_AHEAD:
        made = (read for value in made for user in value.users for read in user.outputs or [value])
    is_narrow = all(value.dtype is not INT64 for value in (*given, *made))
    return _unless(is_narrow, "TOSA has no int64", "pass indices as int32")


@supports(Op.CONVOLUTION, reads_neighbours=True)
def transposed_convolution(node: Node) -> Refusal | None:
    if not node.args["transposed"]:
        return None
    dequant = node.args["weight"].made_by(Op.DEQUANTIZE)
    if node.args["groups"] != 1 and dequant and "axis" in dequant.args:
        advice = "quantize that layer with get_symmetric_quantization_config(is_per_channel=False)"
        reason = "TOSA's transposed convolution in groups takes one scale for its weight"
        return Refusal(reason, advice)
    is_plain = set(node.args["dilation"]) == {1} and len(node.input.shape) == 4
    advice = "make it a ConvTranspose2d without dilation"
    return _unless(is_plain, "TOSA's transposed convolution is 2-D, without dilation", advice)


@supports(Op.MAX_POOL)
def dilated_pool(node: Node) -> Refusal | None:
    holds = all(1 in (window.dilation, window.stride) for window in pools.windows(node) or ())
    return _unless(holds, "TOSA's max-pool has a dilation or a stride, and not both")


@supports(Op.MAX_POOL, reads_neighbours=True)
def pool_indices(node: Node) -> Refusal | None:
    return _unless(not pools.reads_indices(node), "max-pool's indices are read")


@on_u55()
def booleans(node: Node) -> Refusal | None:
    holds = all(value.dtype is not BOOL for value in _tensors(node))
    return _unless(holds, "the U55 has no booleans")


@on_u55(Op.CONVOLUTION)
def convolution_stride(node: Node) -> Refusal | None:
    args, strides = node.args, node.args["stride"]
    if args["transposed"]:
        holds = set(strides) in ({1}, {2})
        return _unless(holds, "the U55's transposed convolution has a stride of 1 or 2")
    is_bare = not any(args["padding"]) and set(args["dilation"]) == {1}
    return _unless(max(strides) <= 3 or is_bare, "the U55 pads no convolution with a stride over 3")


@on_u55(Op.AVG_POOL2D, Op.MAX_POOL)
def pool_stride(node: Node) -> Refusal | None:
    strides = node.args["stride"] or node.args["kernel_size"]
    return _unless(max(strides) <= 3, "the U55's pools have a stride of at most 3")


@lookthrough
def _converted(source: Var) -> Expression:
    return chain(*CONVERSIONS)(source.where(lambda x: not x.made_by(*CONVERSIONS)))


@fault(Op.CONVOLUTION, reads_neighbours=True)
def computed_weight(node: Node) -> Failure | None:
    converted = _converted.of(node.args["weight"])
    weight = converted["source"] if converted else node.args["weight"]
    reason = "Arm's backends need a convolution's weight to be stored"
    return None if weights.comes_from_weights(weight) else crash(reason, "make it a parameter")


@fault(Op.PAD, until=Release(1, 6))
def negative_pad(node: Node) -> Failure | None:
    crops = pool_pads.is_negative_pad(node)
    return crash("TOSA has no negative pad", "crop by slicing") if crops else None


@fault(Op.RELU)
def relu_of_integers(node: Node) -> Failure | None:
    failure = crash(f"TOSA has no relu of {node.output.dtype}", "compute it in float32")
    return failure if node.output.dtype is INT32 else None


@fault(Op.LOGICAL_NOT, Op.LOGICAL_AND, Op.LOGICAL_OR, "logical_xor", Op.ANY)
def logic_of_numbers(node: Node) -> Failure | None:
    failure = crash(f"TOSA's {node.operator.title} takes only booleans", "compare with zero first")
    return None if all(value.dtype is BOOL for value in node.inputs) else failure


@fault(reads_neighbours=True)
def weights_of_torchao(node: Node) -> Failure | None:
    if not quantization.reads_from_torchao(node):
        return None
    return crash("Arm's backends cannot read torchao's weights", "use the backend's own quantizer")


class Tosa(Backend):
    title, supports, faults = "TOSA", supports, fault
    profile: ClassVar[str]
    limits: ClassVar[tuple[Supports, ...]]  # of the profile or the chip, beside TOSA's own
    checks_ir_validity, enters_branches = (), True

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._limits = [ConditionCache(limit, runtime.release) for limit in self.limits]

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        refusals = (limit(node, like) for limit in self._limits)
        return super().refusal(node, like) or next(filter(None, refusals), None)

    def knows(self, full_name: str) -> bool:
        return self.profile in (_OPERATORS.get(full_name, self.release) or ())

    def must_delegate(self, node: EdgeNode) -> bool:
        return False

    def refusal_of_a_call(self, members: Sequence[EdgeNode]) -> Refusal | None:
        if all(map(_computes_nothing, members)):
            return Refusal("it would be all of a delegate call, and computes nothing")
        return None


class FloatTosa(Tosa):
    profile, limits = "FP", (on_floats,)
    kept = aten_defaults("celu", "eye", "logit", "linear", "linspace", "pad", "selu")


class IntegerTosa(Tosa):
    profile = "INT"
    limits: ClassVar[tuple[Supports, ...]] = (on_ethos_u,)
    kept = aten_defaults("hardsigmoid", "hardswish", "linear", "silu", "pad", "logit")

    def keeps(self, node: EdgeNode) -> bool:
        return all(value.made_by(Op.DEQUANTIZE) for value in node.inputs[:2])

    def regroup(self, graph: Graph, refusals: Refusals) -> Iterator[Sequence[Node]]:
        """Refuses float operators, and the quantize and dequantize nodes next to refused ones."""
        nodes = edge_nodes_of(graph)
        is_quantized = quantization.quantized_among(nodes)
        for node in nodes:
            if node.op in CONVERSIONS:
                continue
            is_float = any(value.dtype.is_float for value in _tensors(node))
            if is_float and not (is_quantized(node) or _is_a_quantized_constant(node)):
                refusals[node] = Refusal(f"it is not quantized, and {self.title} has only integers")
        layers = (node for node in nodes if node.op is Op.CONVOLUTION and node not in refusals)
        for node in layers if self.runtime.release < Release(1, 6) else ():
            for after in node.output.users:
                if after.op in _FUSED_INTO_A_LAYER and not _is_fused(after):
                    reason = f"its {after.operator.title} has a zero point above the lowest integer"
                    refusals |= dict.fromkeys([node, after], Refusal(reason))
        for node in nodes:
            if node.op is Op.QUANTIZE:
                near = [node.input.producer]
            else:
                near = list(node.output.users) if node.op is Op.DEQUANTIZE else []
            if any(other is None or other is graph.output or other in refusals for other in near):
                refusals.setdefault(node, Refusal("it converts for the CPU"))
        return iter(())


class EthosU85Backend(IntegerTosa):
    title, delegate = "Ethos-U85", "EthosUBackend"


class EthosU55Backend(EthosU85Backend):
    title, profile, limits = "Ethos-U55", "U55", (on_ethos_u, on_u55)


class VgfBackend(FloatTosa):
    delegate = "VgfBackend"


def _is_a_quantized_constant(node: Node) -> bool:
    return node.op in _COMPUTED_AHEAD and all(user.op is Op.QUANTIZE for user in node.output.users)


def _is_fused(activation: Node) -> bool:
    """Whether the activation fuses into its layer: the zero point is the lowest integer."""
    readers = [quantization.parameters(user) for user in activation.output.users]
    return all(params and params.zero_point == params.quant_min for params in readers)


def _computes_nothing(node: Node) -> bool:
    if node.op in (Op.EXPAND, Op.SQUEEZE):
        return node.input.shape == node.output.shape
    return node.op in (*CONVERSIONS, Op.VIEW, Op.CLONE, Op.ALIAS, Op.DETACH)
