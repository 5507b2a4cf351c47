from edgelint_passes.analysis import quantization
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit
from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.patterns.expressions import Expression, Var, call, dequantize, quantize
from edgelint_passes.patterns.matcher import pattern
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note
from edgelint_passes.targets.target import Target

_CONVERSIONS = ("first", "middle", "last")


@pattern
def viewed_integers(first: Var, view: Var, middle: Var, last: Var) -> Expression:
    return last & dequantize(middle & quantize(view & call(Op.VIEW)(first & dequantize())))


class MissingKeepdim(Rule):
    """A global average pool that stays on the CPU only for how it is written.

        y = x.mean((2, 3))         # x.mean((2, 3), keepdim=True).flatten(1)
        y = x.flatten(2).mean(-1)  # the same

    It splits the delegate, and in a quantized model the whole image goes back to floats for it. The
    rounding fix keeps the dimensions, and reshapes the result.
    """

    name = "missing-keepdim"
    usual = Variant(note("it runs as a slow portable kernel, and splits the delegate"))
    roots = (Op.MEAN,)
    impact = Impact.BOTTLENECK
    advice = "write it as x.mean((2, 3), keepdim=True).flatten(1)"

    def runs_on(self, target: Target) -> bool:
        return target.takes_rewrites and target.delegate is not None

    def check(self, node: Node, graph: Context) -> Match | None:
        image = _pooled_by(node, graph)
        if image is None or graph.program.is_lowered or not graph.forecast.on_cpu(node):
            return None
        edits = None
        with graph.builder(like=node) as build:
            pooled = build.mean(image, [2, 3])
            is_taken = not graph.forecast.would_stay_on_cpu(build.nodes[0])
            edits = _in_its_place(node, pooled, build) if is_taken else None
        message = f"the mean of {image.type} runs on the CPU, as it does not keep its dimensions"
        return self.match(node, message, Fix.rounding(edits)) if edits else None


def _pooled_by(node: Node, graph: Context) -> Value | None:
    x, dims = node.input, node.args.get("dim") or ()
    if node.args.get("dtype") or node.output.must_stay or graph.aliasing[node.output].marks:
        return None
    if len(x.shape) == 4 and not node.args["keepdim"]:
        return x if sorted(dim % 4 for dim in dims) == [2, 3] else None
    if len(x.shape) != 3 or list(dims) not in ([2], [-1]):
        return None
    found = viewed_integers.at(x.producer, graph) if x.producer else None
    if found and len({quantization.parameters(found.node(n)) for n in _CONVERSIONS}) == 1:
        x = found.node("view").output
    view = x.made_by(Op.VIEW)
    is_an_image = view and len(view.input.shape) == 4 and view.input.shape[:2] == x.shape[:2]
    return view.input if view and is_an_image and graph.has_no_later_write(view) else None


def _in_its_place(node: Node, pooled: Value, build: Builder) -> list[Edit]:
    """The edits that replace the node by `pooled`, reshaped.

    In a quantized model, both the mean and the view need a quantize and a dequantize after them.
    Without the first pair the delegate computes in floats, and without the second it is wrong.
    """
    readers = node.output.readers
    if len(readers) == 1 and (using := quantization.parameters(readers[0])):
        back = (n for n in readers[0].output.users if quantization.parameters(n) == using)
        if last := next(back, None):
            pooled = build.again(last, build.again(readers[0], pooled))
    result = build.laid_out_as(build.reshape(pooled, node.output.shape), node.output.type)
    return build.replace(node, result)
