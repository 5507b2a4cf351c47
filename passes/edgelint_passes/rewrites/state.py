"""Writes to buffers."""

from edgelint_passes.analysis.aliasing import written_by
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Retype, set_arguments
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import program_faults
from edgelint_passes.rewrites.rewrite import ANY_OPERATOR, Result, rewrite


@rewrite(ANY_OPERATOR, Grade.ROUNDING, avoids=program_faults.written_with_gradients)
def write_detached(node: Node, build: Builder) -> Result:
    """Detaches what is written to a buffer, which changes training but not inference."""
    targets = written_by(node)
    sources = {
        name: build.op("detach", x.type, x)
        for name, x in node.args.items()
        if type(x) is Value and x.dtype.is_float and x not in targets and not x.made_by(Op.DETACH)
    }
    require(targets and sources)
    # Export has marked the buffer itself as requiring gradients, and retyping clears that.
    memory = build.graph.aliasing[targets[0]]
    buffers = (v for v in build.graph.program.state if build.graph.aliasing[v] is memory)
    retypes = [Retype(x, x.dtype) for x in buffers]
    return [*build.insert(node), *set_arguments(node, sources), *retypes]


@rewrite("copy_", Grade.SAFE, avoids=program_faults.copied_between_buffers)
def copy_of_a_clone(node: Node, build: Builder) -> Result:
    return {"src": build.clone(node.args["src"])}
