"""XNNPACK, the delegate for the CPUs of phones and laptops."""

import math
from collections.abc import Callable, Sequence

from edgelint_passes.analysis import pooling, weights
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.copies import MAX_FAMILY, family_of, is_copy
from edgelint_passes.ir.dtypes import FLOAT16, FLOAT32
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.operators import Operator
from edgelint_passes.rewrite.edits import Edit, Redirect
from edgelint_passes.targets.costs import (
    ABSORBED,
    CONVERTED,
    FREE,
    KERNEL,
    SPLITS,
    Pattern,
    warning,
)
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome, Release
from edgelint_passes.targets.table import Step, Table
from edgelint_passes.targets.target import Evidence, Refusal, Target, Veto

_MAX_RANK, _GROUP = 6, 32
_FLOATS = (FLOAT32, FLOAT16)
_APPROXIMATED = (Op.COS, Op.ELU, Op.EXP, Op.GELU, Op.LOG, Op.RSQRT, Op.SIGMOID, Op.SIN, Op.TANH)


class Xnnpack(Target):
    name = "xnnpack"
    evidence = Evidence.MEASURED
    delegate = "XnnpackBackend"
    rebuilds_linear = True
    table: Table = Table("xnnpack")
    runs_on_the_host = True
    has_attention = False
    costs = {
        Pattern.IDLE_CAST: FREE,
        Pattern.CAST_CHAIN: SPLITS,
        Pattern.FLOAT_COPY: FREE,
        Pattern.INTEGER_COPY: SPLITS,
        Pattern.ALIAS: SPLITS,
        Pattern.IDLE_EXPAND: SPLITS,
        Pattern.IDLE_REPEAT: SPLITS,
        Pattern.PERMUTE: ABSORBED,
        Pattern.INNER_UNSQUEEZE: SPLITS,
        Pattern.FLOAT_ARITHMETIC: ABSORBED,
        Pattern.SCALAR_ARITHMETIC: SPLITS,
        Pattern.SCALAR_MULTIPLY: SPLITS,
        Pattern.REPEATED_OPERATOR: KERNEL,
        Pattern.SOFTMAX_GUARD: warning(
            "it is six kernels over tensors as large as the scores, and a split"
        ),
        Pattern.PAD_BEFORE_MAXPOOL: warning("the pad copies the tensor"),
        Pattern.REFUSED_MAXPOOL: SPLITS,
        Pattern.REQUANTIZING: ABSORBED,
        Pattern.FLOAT_IO: CONVERTED,
    }

    def takes(self, operator: Operator) -> bool:
        return operator.spelling in self.table.takes

    def approximates(self, node: Node) -> bool:
        return node.op in _APPROXIMATED and self.takes(node.operator)

    def veto(self, pattern: Pattern | None, edits: Sequence[Edit], graph: Analysed) -> Veto | None:
        if pattern is Pattern.VIEWS_AROUND_MATMUL:
            return Veto("it splits XNNPACK's delegates", is_only_slower=True)
        for edit in edits:
            if type(edit) is Redirect and self._strands_a_clone(edit.old, edit.new):
                return Veto("XNNPACK would drop a clone that has to leave the delegate")
        return None

    def _strands_a_clone(self, old: Value, new: Value) -> bool:
        """XNNPACK drops every clone inside a delegate.

        If two copies of one tensor then leave the delegate, lowering fails. If the copy of an input
        leaves it, the result is wrong.
        """
        if is_copy(old.producer):
            return False  # the two are copies of each other already
        family = family_of(old) | family_of(new)
        clones = [value for value in family if is_copy(value.producer)]
        if clones and (len(family) > MAX_FAMILY or any(value.is_output for value in clones)):
            return True
        readers = (each for value in clones for each in value.readers if each is not old.producer)
        if all(self.takes(each.operator) for each in readers):
            return False  # a clone goes into the delegate of its readers
        read = {
            new if value is old else value
            for value in family
            if any(not is_copy(each) and each is not old.producer for each in value.readers)
        }
        return len(read) > 1

    def takes_step(self, step: Step, node: Node, release: Release) -> bool:
        is_view = step.spelling == "aten.view_copy.default" and node.op is not Op.VIEW
        if is_view and not node.outputs[0].type.is_static:
            return False  # a decomposition spells out its sizes
        return step.is_delegated and not (release >= (1, 6) and _rank(node) > _MAX_RANK)

    def refusal(self, node: Node, graph: Analysed, release: Release) -> Refusal | None:
        if node.op in weights.HEAVY:
            return _of_a_product(node)
        if node.op is Op.AVG_POOL2D:
            return _of_an_average_pool(node, release)
        condition = _CONDITIONS.get(node.op)
        reason = condition(node) if condition else None
        return Refusal(reason) if reason else None

    def failure(self, node: Node, graph: Analysed) -> Failure | None:
        if (rank := _rank(node)) > _MAX_RANK:
            reason = f"it has {rank} dimensions, and XNNPACK's runtime takes {_MAX_RANK}"
            return Failure(Outcome.FAILS_TO_LOAD, Cause.BACKEND, reason, "merge dimensions", (1, 6))
        fault = _FAULTS.get(node.op)
        return fault(node) if fault else None


def _rank(node: Node) -> int:
    first = next(iter(node.args.values()), None)
    return max(len(node.outputs[0].shape), len(first.shape) if type(first) is Value else 0)


# What the partitioner leaves on the CPU


def _of_a_product(node: Node) -> Refusal | None:
    source, weight, bias = weights.operands_of(node)
    if node.output.dtype not in _FLOATS:
        reason = f"it is {node.output.dtype}, and XNNPACK computes in float32, float16 and int8"
        return Refusal(reason, "convert the model and its inputs with .float() or .half()")
    if node.op is Op.BMM or (node.op is Op.MATMUL and len(weight.shape) > 2):
        return None
    if len(weight.shape) > 4:
        return Refusal("XNNPACK has no three-dimensional convolution")
    for name, operand in (("weight", weight), ("bias", bias)):
        if operand and not weights.is_weight(operand):
            reason = (
                f"its {name} is {weights.origin_of(operand)}, and XNNPACK packs it ahead of time"
            )
            return Refusal(reason, _how_to_store(operand, node))
    dequantize = weight.made_by(Op.DEQUANTIZE)
    if dequantize and "affine" not in dequantize.operator.title and not _is_dequantized(source):
        advice = "quantize its input too, statically or dynamically"
        return Refusal("only its weight is quantized, and XNNPACK has no such operator", advice)
    return None


def _is_dequantized(value: Value) -> bool:
    pad = value.made_by(Op.PAD)
    return bool((pad.input if pad else value).made_by(Op.DEQUANTIZE))


def _how_to_store(operand: Value, reader: Node) -> str:
    node = operand.producer
    if node is None or not (node.op is Op.DELEGATE or _comes_from_weights(operand)):
        is_product = reader.op is not Op.CONVOLUTION
        return "use torch.bmm, which takes any operands" if is_product else "make it a parameter"
    if node.op is Op.WEIGHT_NORM or "parametrizations" in node.module:
        return "remove the parametrization before export, with parametrize.remove_parametrizations"
    if node.op is Op.PERMUTE and reader.op in (Op.MATMUL, Op.MM):
        return "write `x @ weight.t()` as F.linear(x, weight)"
    if node.op in (Op.SPLIT, Op.SPLIT_WITH_SIZES, Op.CHUNK, Op.SLICE):
        return "give each projection an nn.Linear of its own"
    return "compute it before export, and keep the result as a parameter"


def _comes_from_weights(value: Value) -> bool:
    pending = [value]
    for each in pending:
        if len(pending) > 64 or (each.producer is None and not each.is_stored):
            return False
        pending += each.producer.inputs if each.producer else []
    return True


def _of_an_average_pool(node: Node, release: Release) -> Refusal | None:
    args = node.args
    if args["ceil_mode"] or args["divisor_override"] is not None:
        return Refusal("XNNPACK's average pool has no ceil_mode and no divisor_override")
    if args["count_include_pad"] and (release < (1, 6) or any(args["padding"])):
        return Refusal(
            "XNNPACK's average pool never counts padding", "pass count_include_pad=False"
        )
    return None


def _of_a_max_pool(node: Node) -> str | None:
    windows = pooling.windows(node)
    if pooling.reads_indices(node):
        return "max-pool's indices are read"
    if windows and len(windows) != 2:
        return f"max-pool is {len(windows)}-dimensional"
    if any(window.stride > window.kernel for window in windows or ()):
        return "max-pool's stride is larger than its kernel"
    if node.args["ceil_mode"] and not node.input.type.is_static:
        return "max-pool has ceil_mode and a dynamic size"
    return None


def _of_a_view(node: Node) -> str | None:
    size = node.args.get("size", node.args.get("shape", node.output.shape))
    is_plain = all(type(each) is int for each in size)
    return None if is_plain else "XNNPACK's reshape takes no dynamic size but one -1"


def _of_a_mean(node: Node) -> str | None:
    dims = sorted(dim % 4 for dim in node.args.get("dim") or () if type(dim) is int)
    is_pool = len(node.input.shape) == 4 and dims == [2, 3] and node.args["keepdim"]
    if is_pool and node.args["dtype"] is None:
        return None
    return "XNNPACK's mean is over the last two of four dimensions, with keepdim"


def _of_a_batch_norm(node: Node) -> str | None:
    is_stored = all(map(weights.is_stored, node.inputs[1:])) and node.args.get("running_mean")
    if len({each.dtype for each in node.inputs}) > 1:
        return "XNNPACK's batch norm takes one dtype"
    is_plain = is_stored and len(node.input.shape) < 5 and not node.args.get("training")
    return (
        None if is_plain else "XNNPACK's batch norm needs stored statistics, and up to 4 dimensions"
    )


def _of_a_clone(node: Node) -> str | None:
    to_channels_last = node.args.get("memory_format") == "channels_last"
    order = node.args.get("dim_order")
    changes = to_channels_last or (order is not None and order != node.input.type.dim_order)
    return "XNNPACK's copy keeps the layout" if changes else None


def _of_quantizing(node: Node) -> str | None:
    """Per tensor it is an operator. Otherwise it is only ever a part of a product."""
    if node.operator.spelling.endswith("per_tensor.default"):
        return None
    readers = [reader for value in node.outputs for reader in value.readers]
    for reader in readers:
        if reader.op in (Op.QUANTIZE, Op.DEQUANTIZE, Op.PERMUTE, Op.VIEW) and len(readers) < 16:
            readers += reader.output.readers
        elif reader.op not in weights.HEAVY or _of_a_product(reader):
            return f"XNNPACK takes {node.operator.title} only as a part of a product"
    return None


def _is_last(dim: int, rank: int) -> bool:
    return dim in (-1, rank - 1)


def _unless(holds: Callable[[Node], object], otherwise: str) -> Callable[[Node], str | None]:
    return lambda node: None if holds(node) else f"XNNPACK's {otherwise}"


_CONDITIONS: dict[Op, Callable[[Node], str | None]] = {
    **dict.fromkeys(
        (Op.ADD, Op.SUB), _unless(lambda n: n.args.get("alpha", 1) == 1, "sum has no alpha")
    ),
    **dict.fromkeys(
        (Op.QUANTIZE, Op.DEQUANTIZE, Op.CHOOSE_QPARAMS, Op.CHOOSE_QPARAMS_AFFINE), _of_quantizing
    ),
    Op.BATCH_NORM: _of_a_batch_norm,
    Op.CAT: _unless(lambda n: len(set(n.inputs)) > 1, "cat needs two different tensors"),
    Op.CLONE: _of_a_clone,
    Op.MAX: _unless(
        lambda n: len(n.input.shape) == 4 and not pooling.reads_indices(n),
        "max needs four dimensions, and gives no indices",
    ),
    Op.MAX_POOL: _of_a_max_pool,
    Op.MEAN: _of_a_mean,
    Op.PAD: _unless(
        lambda n: all(type(each) is int and each >= 0 for each in n.args["pad"]),
        "pad does not crop",
    ),
    Op.POW: _unless(lambda n: repr(n.args.get("exponent")) == "2", "only power is the integer 2"),
    Op.PRELU: _unless(lambda n: weights.is_stored(n.args["weight"]), "prelu needs a stored weight"),
    Op.SLICE: _unless(
        lambda n: n.args["step"] == 1 and n.input.type.is_static,
        "slice has no step and no dynamic size",
    ),
    Op.SOFTMAX: _unless(
        lambda n: _is_last(n.args["dim"], len(n.input.shape)), "softmax is along the last dimension"
    ),
    Op.UNSQUEEZE: _unless(
        lambda n: _is_last(n.args["dim"], len(n.output.shape)),
        "unsqueeze adds only a last dimension",
    ),
    Op.UPSAMPLE_BILINEAR2D: _unless(
        lambda n: n.output.type.is_static, "resize has no dynamic size"
    ),
    Op.VIEW: _of_a_view,
}


# What the partitioner takes, and the backend then fails on


def _crash(reason: str, advice: str, mended_in: Release | None = None) -> Failure:
    return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, reason, advice, mended_in)


def _in_a_product(node: Node) -> Failure | None:
    source, weight, _ = weights.operands_of(node)
    if node.op is Op.CONVOLUTION and len(weight.shape) == 4 and not weight.type.is_contiguous:
        reason = "its weight is channels-last, and XNNPACK's layout pass crashes on that"
        advice = "leave the weights contiguous: XNNPACK chooses their layout by itself"
        failure = _crash(reason, advice)._replace(cause=Cause.LAYOUT)
        return failure if weight.type.is_channels_last else None
    dequantize = weight.made_by(Op.DEQUANTIZE)
    if dequantize is None or "affine" not in dequantize.operator.title:
        return None
    advice = "quantize with Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32))"
    if not _is_dequantized(source):
        reason = "only its weight is quantized, and XNNPACK reads the codes without their scales"
        return Failure(Outcome.WRONG_RESULTS, Cause.BACKEND, reason, advice)
    group, limits = (
        dequantize.args["block_size"][-1],
        (dequantize.args["quant_min"], dequantize.args["quant_max"]),
    )
    if group != weight.shape[-1] and (limits != (-8, 7) or group % _GROUP):
        return _crash(
            f"XNNPACK takes groups only of 4-bit weights, in multiples of {_GROUP}", advice
        )
    return None


def _in_a_batch_norm(node: Node) -> Failure | None:
    """The passes name their new weights after the old ones, and FX takes no leading digit."""
    before = node.input.made_by(Op.CONVOLUTION, Op.LINEAR) if len(node.input.users) == 1 else None
    named = before.args["weight"] if before and not _of_a_product(before) else node.args["weight"]
    if named is None or not named.state_name[:1].isdigit():
        return None
    reason = f"XNNPACK's batch norm passes crash on {named.state_name}, for its leading digit"
    return _crash(reason, "make the nn.Sequential an attribute of a module, and export that")


def _in_a_max_pool(node: Node) -> Failure | None:
    if node.operator.title != "max_pool2d":  # its decomposition is never delegated
        return None
    if not pooling.is_spelled_out(node):
        reason = "max-pool does not spell out its kernel and stride for both dimensions"
        return _crash(reason, "pass the stride", (1, 6))
    if len(node.input.shape) != 4:
        return _crash("max-pool's input has no batch dimension", "pool a batch of images")
    return None


def _in_a_pad(node: Node) -> Failure | None:
    if node.args["value"] not in (math.inf, -math.inf):
        return None
    advice = "pad with a finite number, such as torch.finfo(x.dtype).min"
    return _crash("XNNPACK cannot serialize a pad of infinity", advice, (1, 6))


_FAULTS: dict[Op, Callable[[Node], Failure | None]] = {
    **dict.fromkeys(weights.HEAVY - {Op.BMM}, _in_a_product),
    Op.BATCH_NORM: _in_a_batch_norm,
    Op.MAX_POOL: _in_a_max_pool,
    Op.PAD: _in_a_pad,
}
