"""Dtypes that a kernel or a backend lacks."""

from typing import Any

from edgelint_passes.analysis.aliasing import written_by
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, Node, Op, Value
from edgelint_passes.ir.inference import empty_like, require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.lowering.kernels import refused_dtypes
from edgelint_passes.rewrites.rewrite import ANY_OPERATOR, Result, Unsafe, rewrite
from edgelint_passes.targets import tosa
from edgelint_passes.targets.coreml import backend as coreml

_MIXED_DTYPES = (kernel_faults.norm_of_two_dtypes, kernel_faults.integers_plus_a_float)
_ONLY_FLOATS = (tosa.relu_of_integers, coreml.relu_of_integers, coreml.of_integers)


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=kernel_faults.cast_without_blocking)
def blocking_cast(node: Node, build: Builder) -> Result:
    require(node.args.get("non_blocking"))
    return {"non_blocking": False}


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=tosa.logic_of_numbers)
def logic_of_booleans(node: Node, build: Builder) -> Result:
    numbers = {n: x for n, x in node.args.items() if type(x) is Value and x.dtype is not BOOL}
    require(numbers and node.output.dtype is BOOL and not node.operator.writes)
    return {name: build.compare(Op.NE, x, 0) for name, x in numbers.items()}


def _grade_of_widening(node: Node, graph: AnalysedGraph) -> Grade:
    has_floats = any(x.dtype.is_float for x in (*node.inputs, *node.outputs))
    return Grade.ROUNDING if has_floats else Grade.SAFE


@rewrite(ANY_OPERATOR, _grade_of_widening, avoids=(refused_dtypes, *_MIXED_DTYPES))
def in_wider_numbers(node: Node, build: Builder) -> Result:
    """Computes in a wider dtype. The cast is exact, and the result is rounded once."""
    tensors = [x for x in (*node.inputs, *node.outputs) if x.is_tensor]
    widest_float = FLOAT64 if FLOAT64 in (x.dtype for x in tensors) else FLOAT32
    wide = widest_float if any(x.dtype.is_float for x in tensors) else INT64
    indices = [node.args.get(name) for name in ("index", "indices", "mask", "condition")]
    operands = (x for x in node.inputs if x not in indices and x.is_tensor)
    narrow = {x.dtype for x in operands if x.dtype is not wide}
    require(all(map(wide.holds, narrow)) or node.output.dtype is wide)
    return _computed_in(wide, narrow, node, build)


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=coreml.of_integers)
def cast_as_torch_does(node: Node, build: Builder) -> Result:
    """A function such as `sin` promotes its integers to the dtype of its result."""
    require(node.output.dtype.is_float and not node.inputs[1:] and not node.operator.writes)
    return {node.input_name: build.cast(node.input, node.output.dtype)}


def _risk_of_float32(node: Node, graph: AnalysedGraph) -> Unsafe:
    is_float = any(x.dtype is FLOAT64 for x in node.inputs)
    kept = "about 7 digits" if is_float else "whole numbers only up to 16,777,216"
    return Unsafe(f"{node.operator.title} computes in float32, which keeps {kept}")


@rewrite(ANY_OPERATOR, _risk_of_float32, avoids=(refused_dtypes, *_ONLY_FLOATS))
def in_float32(node: Node, build: Builder) -> Result:
    wide = {x.dtype for x in node.inputs} & {FLOAT64, INT32, INT64}
    return _computed_in(FLOAT32, wide, node, build)


def _computed_in(dtype: DType, old: set[DType], node: Node, build: Builder) -> Result:
    require(old and not written_by(node) and node.op is not Op.CAST and not node.is_new)
    require(node.args.get("dtype") is None and not any(kind.is_complex for kind in old))

    def cast(argument: Any) -> Any:
        if type(argument) is list:
            return list(map(cast, argument))
        if type(argument) is Value and argument.dtype in old:
            return build.cast(argument, dtype)
        return argument

    changes = {name: new for name, arg in node.args.items() if (new := cast(arg)) != arg}
    first, *others = (empty_like(result.type) for result in node.outputs)
    types = [
        t._replace(dtype=dtype) if t.dtype in old and (t is first or t.dtype.is_float) else t
        for t in (first, *others)
    ]
    results = zip(build.repeated(types, **changes), node.outputs, strict=True)
    return tuple((build.to(new, result.dtype) for new, result in results))
