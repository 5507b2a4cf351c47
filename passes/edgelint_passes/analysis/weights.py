"""Which values a backend can treat as weights, and pack ahead of time."""

from edgelint_passes.analysis.delegates import definition
from edgelint_passes.analysis.linears import is_recognized_as_linear
from edgelint_passes.ir import Node, Op, Value

SUBCLASS_FIELD = "export.access_subclass_inner_tensor.default"
PRODUCTS = frozenset((Op.LINEAR, Op.ADDMM, Op.MM, Op.MATMUL, Op.BMM))
HEAVY = PRODUCTS | {Op.CONVOLUTION}
_MAX_NESTING, _MAX_SOURCES = 4, 128


def is_stored(value: Value) -> bool:
    """Whether it is stored and never written, or is a field of such a tensor subclass."""
    for _ in range(_MAX_NESTING):  # lowering makes parameters of a subclass's fields
        if value.producer is None or value.producer.operator.full_name != SUBCLASS_FIELD:
            break
        value = value.producer.input
    return value.is_stored and not value.is_mutated


def is_weight(value: Value) -> bool:
    """Whether it is stored, or stored as integers and dequantized."""
    node = value.producer
    return is_stored(node.input if node and node.op is Op.DEQUANTIZE else value)


def operands_of(node: Node) -> tuple[Value, Value, Value | None]:
    """The input, the weight and the bias of a convolution or a product."""
    args = node.args
    if node.op in (Op.CONVOLUTION, Op.LINEAR):
        return node.input, args["weight"], args["bias"]
    source = args.get("mat1", node.input)
    weight, bias = args.get("mat2") or args["other"], node.input if node.op is Op.ADDMM else None
    # A .pte has no metadata, and there a weight's permute on the CPU is that of a Linear.
    is_a_linear = is_recognized_as_linear(node) or node.operator.full_name.endswith(".out")
    if is_a_linear and (transpose := weight.made_by(Op.PERMUTE)):
        view = source.made_by(Op.VIEW)
        return view.input if view else source, transpose.input, bias
    return source, weight, bias


def maker_of(weight: Value) -> Node | None:
    """The call in the user's model that computes a weight, and not an edge node made of it."""
    transpose = weight.made_by(Op.PERMUTE)  # a Linear transposes its own weight
    node = (transpose and transpose.input.producer) or weight.producer
    return getattr(node, "origin", node)


def origin_of(weight: Value) -> str:
    """Why a value is not a stored weight, in words that follow "its weight is"."""
    node = maker_of(weight)
    if node is None:
        return "a buffer that the model writes" if weight.is_stored else "an input of the model"
    if "parametrizations" in node.module or node.op is Op.WEIGHT_NORM:
        return f"computed by {'weight_norm' if node.op is Op.WEIGHT_NORM else 'a parametrization'}"
    has_no_name = node.op in (Op.DELEGATE, Op.ELIDED_VIEW)
    return "computed" if has_no_name else f"computed by {node.operator.title}"


def layers_that_cannot_share(value: Value) -> list[Node]:
    """The layers that use a value, maybe dequantized, as a bias or a 1-D convolution's weight.

    XNNPACK changes these tensors for the first layer of a delegate call, and the next one fails.
    """
    if len(value.shape) not in (1, 3):
        return []
    forms = [value, *(user.output for user in value.users if user.op is Op.DEQUANTIZE)]
    users = [user for form in forms for user in form.users if user.op in HEAVY]
    if len(value.shape) == 3:
        convolutions = (user for user in users if user.op is Op.CONVOLUTION)
        return [layer for layer in convolutions if layer.args["weight"] in forms]
    return [user for user in users if user.op is not Op.BMM and operands_of(user)[2] in forms]


def comes_from_weights(value: Value) -> bool:
    """Whether it is computed from weights alone, even in a delegate that has other inputs."""
    pending = [definition(value)]
    for source in pending:
        node = source.producer
        if len(pending) > _MAX_SOURCES or (node is None and not is_stored(source)):
            return False
        pending += [x for x in map(definition, node.inputs if node else ()) if x not in pending]
    return True
