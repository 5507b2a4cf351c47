"""How XNNPACK lowers: what it keeps whole, and what it takes only as a part of a layer."""

from collections.abc import Iterator, Mapping, Sequence

from edgelint_passes.analysis import pools, weights
from edgelint_passes.analysis.linears import is_recognized_as_linear
from edgelint_passes.ir import CONVERSIONS, Graph, Node, Op, Operator, Value
from edgelint_passes.lowering.backend import Backend, Refusals, aten_defaults
from edgelint_passes.lowering.edge_node import EdgeNode, drop_unused, redirect
from edgelint_passes.lowering.outcomes import Failure, Refusal, crash
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Recipe
from edgelint_passes.patterns.expressions import (
    ANY,
    Expression,
    Var,
    call,
    dequantize,
    maybe,
    quantize,
)
from edgelint_passes.patterns.matcher import lookthrough
from edgelint_passes.targets.xnnpack import faults, shared_layers, softmax, supports
from edgelint_passes.targets.xnnpack.supports import LAYERS

_OPERATORS = ReleaseTable("xnnpack")
_CHOOSERS = (Op.CHOOSE_QPARAMS, Op.CHOOSE_QPARAMS_AFFINE)
_SPECIAL = {Op.MAX_POOL, Op.LINEAR, *_CHOOSERS, *CONVERSIONS}
_AMONG_NEIGHBOURS = {
    Op.SOFTMAX: [softmax.softmax_of_channels_last],
    Op.CONVOLUTION: [shared_layers.shared_by_two_layers, faults.dynamic_convolution_of_a_mix],
    Op.SLICE: [faults.slice_of_what_leaves_the_call],
}


def knows(operator: Operator) -> bool:
    """Whether the partitioner of any release takes it, given the right arguments."""
    return _OPERATORS.get(operator.full_name) is not None


@lookthrough
def dynamically_quantized(x: Var) -> Expression:
    chosen = call(Op.CHOOSE_QPARAMS, Op.CHOOSE_QPARAMS_AFFINE)(x)
    return dequantize(quantize(x, scale=chosen))


@lookthrough
def decomposed_linear() -> Expression:
    """A decomposed Linear. Its views are delegated with it, even those refused on their own."""
    rows, weight = maybe(Op.VIEW)(ANY), call(Op.PERMUTE)(ANY)
    return maybe(Op.VIEW)(call(Op.ADDMM)(ANY, rows, weight) | call(Op.MM)(rows, weight))


def _reads_only_integers(result: Value) -> bool:
    node = result.producer
    operands = (node.inputs[:1] if node.op in LAYERS else node.inputs) if node else ()
    return bool(operands) and all(operand.made_by(Op.DEQUANTIZE) for operand in operands)


@lookthrough
def on_integers(result: Var) -> Expression:
    """A quantized operator, which XNNPACK fuses with its dequantize and quantize nodes."""
    return quantize(maybe(Op.RELU, Op.HARDTANH)(result.where(_reads_only_integers)))


class XnnpackBackend(Backend):
    title, delegate = "XNNPACK", "XnnpackBackend"
    operators, supports, faults = _OPERATORS, supports.supports, faults.fault
    kept = aten_defaults("linear", "max_pool2d", "hardswish", "prelu", "silu")
    kept |= {"aten.upsample_bilinear2d.vec"}
    checks_ir_validity = (Recipe.DEFAULT,)
    arena_padding = 64  # it reads a little past a tensor's end

    def keeps(self, node: EdgeNode) -> bool:
        return self.refusal(node, node.like) is None

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        if node.op not in _SPECIAL:
            return super().refusal(node, like)
        if node.op is Op.MAX_POOL and node.operator.title != "max_pool2d":
            return _of_a_decomposed_pool(node)
        if node.op in _CHOOSERS or (node.op in CONVERSIONS and node.inputs[1:]):
            return Refusal(f"XNNPACK takes {node.operator.title} only as a part of a layer")
        if node.op is Op.LINEAR and self.release < Release(1, 6) and _has_torchao_weights(node):
            return supports.dtypes(node)
        return super().refusal(node, like)

    def transform(self, graph: Graph) -> Iterator[tuple[Node, Failure]]:
        if self.runtime.recipe is Recipe.BACKEND:
            for node in [node for node in graph if node.op is Op.EXPAND]:
                if node.input.shape == node.output.shape:
                    redirect(node.output, node.input)
            drop_unused(graph)
        for node in graph:
            if node.op is Op.CONVOLUTION and (failure := faults.refused_too_late(node)):
                yield node, failure
        for node in graph if self.release < Release(1, 5) else ():
            if node.op is Op.AVG_POOL2D and len(node.args["kernel_size"]) == 1:
                reason = "XNNPACK's partitioner crashes on a kernel_size that is a list of one"
                failure = crash(reason, "pass a number, or two", faults.pool_with_default_window)
                yield node, failure._replace(fixed_in=Release(1, 5))

    def regroup(self, graph: Graph, refusals: Refusals) -> Iterator[Sequence[Node]]:
        groups: dict[Node, list[Node]] = {}  # by the node that layers may share
        for layer in [node for node in graph if node.op in LAYERS and node not in refusals]:
            source, weight, _ = weights.operands_of(layer)
            members = [layer, *_rest_of_a_linear(layer)]
            if dequant := weight.made_by(Op.DEQUANTIZE):
                refusals.pop(dequant, None)
                match = dynamically_quantized.at(source.producer) if source.producer else None
                members += match.nodes if match else ()
            for member in members[1:]:
                refusals.pop(member, None)
            if members[1:]:
                groups.setdefault(members[-1], []).extend(members)
        yield from groups.values()
        for node in graph:
            match = on_integers.at(node) if node.op is Op.QUANTIZE else None
            if match and (operator := match.node("result")) not in refusals:
                near = (*match.nodes, operator, *(value.producer for value in operator.inputs))
                yield [neighbour for neighbour in near if neighbour and neighbour not in refusals]

    def limit_on_a_size(self, node: Node) -> Failure | None:
        return faults.cut_batch(node) if node.op is Op.CONVOLUTION else None

    def faults_among_neighbours(self, calls: Mapping[Node, int]) -> Iterator[tuple[Node, Failure]]:
        for node in calls:
            checks = _AMONG_NEIGHBOURS.get(node.op, [])
            if node.op is Op.CONVOLUTION and self.release == Release(1, 5):
                checks = [*checks, faults.dynamic_convolution_of_a_gate]
            for check in checks:
                if failure := check(node, calls):
                    yield node, failure._replace(condition=check)


class DynamicallyQuantized(XnnpackBackend):
    """The partitioner that export_llm runs first. It takes nothing but such layers."""

    def keeps(self, node: EdgeNode) -> bool:
        return node.op is Op.LINEAR and XnnpackBackend.refusal(self, node, node.like) is None

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        source = weights.operands_of(node)[0].producer if node.op in LAYERS else None
        if source and dynamically_quantized.at(source):
            return super().refusal(node, like)
        return Refusal("it is not quantized dynamically")


def _has_torchao_weights(node: Node) -> bool:
    """Whether the weight comes from torchao's dequantize, which XNNPACK takes for a stored one."""
    dequant = node.args["weight"].made_by(Op.DEQUANTIZE)
    return bool(dequant and "block_size" in dequant.args and weights.is_stored(dequant.input))


def _rest_of_a_linear(product: Node) -> Sequence[Node]:
    if product.op not in (Op.ADDMM, Op.MM) or not is_recognized_as_linear(product):
        return ()
    views = [user for user in product.output.users if user.op is Op.VIEW]
    match = decomposed_linear.at(views[0] if views else product)
    return list(filter(is_recognized_as_linear, match.nodes)) if match else ()


def _of_a_decomposed_pool(node: Node) -> Refusal:
    """Why XNNPACK did not keep this max-pool whole."""
    if pools.reads_indices(node):
        return Refusal("max-pool's indices are read")
    if (whole := getattr(node, "origin", node).operator.title)[8:10] != "2d":
        return Refusal(f"max-pool is {whole[8:9]}-dimensional")
    refusal = supports.max_pool(node) if node.input.dtype.is_float else supports.dtypes(node)
    return refusal or Refusal("max-pool was decomposed before XNNPACK could ask to keep it whole")
