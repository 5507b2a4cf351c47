"""What fails for the nodes around it, or for the way in which it was exported."""

from edgelint_passes.analysis import weights
from edgelint_passes.analysis.aliasing import NEVER, written_by
from edgelint_passes.editing.attention import batched_product, row_softmax
from edgelint_passes.editing.edits import Edit, Redirect, Remove, Retype, SetArgument
from edgelint_passes.ir import sizes
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrites.speller import Cures, Edits, Speller, require

cures = Cures()


@cures("written_with_gradients")
def detached(node: Node, build: Speller) -> Edits:
    targets, build.rounds = written_by(node), True  # inference is the same, and training is not
    sources = {
        name: build.op("detach", each.type, each)
        for name, each in node.args.items()
        if type(each) is Value
        and each.dtype.is_float
        and each not in targets
        and not each.made_by(Op.DETACH)
    }
    require(targets and sources)
    # Export has marked the buffer itself as requiring gradients, and retyping clears that.
    memory = build.graph.aliasing[targets[0]]
    buffers = (v for v in build.graph.program.state if build.graph.aliasing[v] is memory)
    return [*build.given(**sources), *(Retype(each, each.dtype) for each in buffers)]


@cures("left_whole")
def linear_as_a_product(node: Node, build: Speller) -> Edits:
    require(node.op is Op.LINEAR and len(node.args["weight"].shape) == 2)
    (x, weight, bias), build.rounds = weights.operands_of(node), True
    rows = build.reshape(x, [sizes.product(x.shape[:-1]), x.shape[-1]])
    found = build.reshape(
        batched_product(build, rows, weight, is_transposed=True), node.output.shape
    )
    return build.instead(build.add(found, bias) if bias else found)


@cures("softmax_of_channels_last")
def softmax_of_rows(node: Node, build: Speller) -> Edits:
    require(node.op is Op.SOFTMAX and node.output.dtype is node.input.dtype)
    build.rounds = True
    return build.instead(row_softmax(build, node.input))


@cures("leading_digit")
def weights_by_other_names(node: Node, build: Speller) -> Edits:
    require(node.op is Op.BATCH_NORM)
    before = node.input.made_by(Op.CONVOLUTION, Op.LINEAR)
    edits: list[Edit] = []
    for layer in filter(None, (before, node)):
        for name in ("weight", "bias"):
            if (weight := layer.args[name]) and weight.state_name[:1].isdigit():
                copy = build.stored(build.clone(weight))
                edits += [*build.insert(layer), SetArgument(layer, name, copy)]
    return edits or None


@cures("shared_by_two_layers")
def weights_of_its_own(node: Node, build: Speller) -> Edits:
    require(node.op in weights.HEAVY)
    _, weight, bias = weights.operands_of(node)
    name, shared = ("weight", weight) if len(weight.shape) == 3 else ("bias", bias)
    require(shared)
    assert shared
    return build.given(**{name: build.stored(build.clone(shared))})


@cures("slice_to_another_scale slice_of_what_leaves_the_call")
def part_of_a_split(node: Node, build: Speller) -> Edits:
    """XNNPACK leaves a split on the CPU."""
    require(node.op is Op.SLICE and not node.inputs[1:] and not node.output.must_stay)
    x, dim = node.input, node.args["dim"]
    require(node.args["step"] == 1 and x.type.is_static)
    require(build.graph.aliasing[x].last_write == NEVER)
    size, length = sizes.example(x.shape[dim]), sizes.example(node.output.shape[dim])
    start = slice(node.args["start"], None).indices(size)[0]
    lengths = [each for each in (start, length, size - start - length) if each]
    edits: list[Edit] = [
        Redirect(node.output, build.split(x, lengths, dim)[start > 0]),
        Remove(node),
    ]
    return [*build.insert(node), *edits]


@cures("pad_between_integers_and_a_pool")
def pad_of_floats(node: Node, build: Speller) -> Edits:
    require(node.op is Op.PAD)
    return build.given(self=build.extreme(Op.MAXIMUM, node.input, node.input))


@cures("dynamic_convolution_of_a_mix")
def convolution_in_a_call_of_its_own(node: Node, build: Speller) -> Edits:
    codes = node.input.made_by(Op.DEQUANTIZE)
    quantize = codes and codes.input.made_by(Op.QUANTIZE)
    if not quantize or not quantize.inputs[1:]:
        return None
    floats, chooser = quantize.input, quantize.inputs[1].producer
    require(chooser and chooser.input is floats and not floats.made_by(Op.FLIP))
    assert chooser
    copy = build.on_the_cpu(floats)
    return [
        *build.insert(chooser),
        *(SetArgument(n, n.input_name, copy) for n in (chooser, quantize)),
    ]
