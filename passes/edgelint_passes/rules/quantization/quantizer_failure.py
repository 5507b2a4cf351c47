from edgelint_passes.ir import Dialect, Node, Op, Value
from edgelint_passes.lowering.releases import Release
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.costs import error, note
from edgelint_passes.targets.target import Target

# What XNNPACKQuantizer takes for floats, and the same operator by a name that it passes over.
_UNSEEN = {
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
    spells the same operators in a way that the quantizer passes over.
    """

    name = "quantizer-failure"
    usual = Variant(error("calibration raises an error"), "It becomes an index")
    harmless = Variant(note("that can fail, or round large integers"), "Otherwise")
    roots = (Op.ADD, Op.MUL, Op.CAT)
    impact = Impact.OTHER
    advice = "write torch.ops.aten.add.Scalar(x, n) or mul.Scalar, and torch.concat for torch.cat"

    def runs_on(self, target: Target) -> bool:
        return (
            target is GENERIC or target.runs_on_the_host or GENERIC.most_used in target.lowered_by
        )

    def check(self, node: Node, graph: Context) -> Match | None:
        is_due = graph.options.will_quantize and graph.dialect is Dialect.ATEN
        unseen = _UNSEEN.get(node.operator.full_name)
        if not (is_due and unseen and node.output.dtype.is_discrete) or graph.is_quantized:
            return None
        if node.op is not Op.CAT and (node.inputs[1:] or type(node.input) is not Value):
            return None
        is_mended = node.op is not Op.CAT and graph.options.runtime.release >= _FIXED_IN
        fails = node.op is Op.CAT or _has_to_stay_whole(node.output)
        subject = f"this {node.operator.title} of {node.output.dtype.name}"
        effect = f"observe {subject}" if node.op is Op.CAT else f"turn {subject} into floats"
        message = f"XNNPACKQuantizer will {effect}" + (", before ExecuTorch 1.6" * is_mended)
        fix = None
        with graph.builder(like=node) as build:
            edits = build.replace(node, *build.ops(unseen, [node.output.type], **node.args))
            fix = None if node.output.must_stay else Fix.safe(edits)
        return self.match(
            node, message, fix, variant=None if fails and not is_mended else self.harmless
        )


def _has_to_stay_whole(value: Value) -> bool:
    found = [value]
    for each in found:
        for user in each.users if len(found) < _MAX_NODES else ():
            given = [user.args.get(name) for name in _INDICES]
            if user.op in _BITWISE or any(
                n is each or (type(n) is list and each in n) for n in given
            ):
                return True
            if user.op is Op.ASSERT_METADATA and user.args.get("dtype"):
                return True
            is_passed_on = user.op is not Op.CAST
            found += [
                v for v in user.outputs if is_passed_on and v.dtype.is_integer and v not in found
            ]
    return False
