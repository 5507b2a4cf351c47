from edgelint_passes.ir import Dialect, Node, Op, Value
from edgelint_passes.lowering.releases import Release
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.costs import error, note
from edgelint_passes.targets.target import Target

# Operators that XNNPACKQuantizer treats as float ones, each with an equivalent that it ignores.
_IGNORED_FORM = {
    "aten.add.Tensor": "aten.add.Scalar",
    "aten.mul.Tensor": "aten.mul.Scalar",
    "aten.cat.default": "aten.concat.default",
}
_FIXED_IN = Release(1, 6)
_INDICES = ("index", "indices", "input_index")
_BITWISE = (Op.AND, Op.OR, Op.BITWISE_AND, Op.BITWISE_OR, Op.BITWISE_NOT, Op.ONE_HOT)
_MAX_NODES = 256


class QuantizerFailure(Rule):
    """Arithmetic on integers that `XNNPACKQuantizer` takes for floats. It needs `will-quantize`.

        positions = torch.arange(length) + offset  # then IndexError, in calibration

    Before ExecuTorch 1.6, the quantizer makes a float of each number in `+` and `*`, so the result
    is no index any more. It also observes every `cat`, and integers cannot be quantized. The fix
    calls equivalent operators that the quantizer ignores.
    """

    name = "quantizer-failure"
    usual = Variant(error("calibration raises an error"), "It becomes an index")
    harmless = Variant(note("that can fail, or round large integers"), "Otherwise")
    roots = (Op.ADD, Op.MUL, Op.CAT)
    impact = Impact.OTHER
    advice = "write torch.ops.aten.add.Scalar(x, n) or mul.Scalar, and torch.concat for torch.cat"

    def runs_on(self, target: Target) -> bool:
        lowers_with_xnnpack = GENERIC.most_used in target.lowered_by
        return target is GENERIC or target.runs_on_the_host or lowers_with_xnnpack

    def check(self, node: Node, graph: Context) -> Match | None:
        is_due = graph.options.will_quantize and graph.dialect is Dialect.ATEN
        ignored = _IGNORED_FORM.get(node.operator.full_name)
        if not (is_due and ignored and node.output.dtype.is_discrete) or graph.is_quantized:
            return None
        if node.op is not Op.CAT and (node.inputs[1:] or type(node.input) is not Value):
            return None
        is_fixed = node.op is not Op.CAT and graph.options.runtime.release >= _FIXED_IN
        fails = node.op is Op.CAT or _must_stay_integer(node.output)
        subject = f"this {node.operator.title} of {node.output.dtype.name}"
        effect = f"observe {subject}" if node.op is Op.CAT else f"turn {subject} into floats"
        message = f"XNNPACKQuantizer will {effect}" + (", before ExecuTorch 1.6" * is_fixed)
        fix = None
        with graph.builder(like=node) as build:
            edits = build.replace(node, *build.ops(ignored, [node.output.type], **node.args))
            fix = None if node.output.must_stay else Fix.safe(edits)
        variant = self.usual if fails and not is_fixed else self.harmless
        return self.match(node, message, fix, variant=variant)


def _must_stay_integer(start: Value) -> bool:
    reached = [start]
    for value in reached:
        for user in value.users if len(reached) < _MAX_NODES else ():
            indices = [user.args.get(name) for name in _INDICES]
            is_an_index = any(x is value or (type(x) is list and value in x) for x in indices)
            if is_an_index or user.op in _BITWISE:
                return True
            if user.op is Op.ASSERT_METADATA and user.args.get("dtype"):
                return True
            if user.op is not Op.CAST:
                reached += [x for x in user.outputs if x.dtype.is_integer and x not in reached]
    return False
