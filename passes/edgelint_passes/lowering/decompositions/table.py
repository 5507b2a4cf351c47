"""Reads the decompositions that scripts/generate_decompositions.py traced.

A step is its operator, its arguments, and the dtype and shape of each result. `$name` is an
argument of the call, `%N` the Nth tensor that a step made, `>N` the call's Nth result, `#dtype` a
constant and `@dtype` a dtype, where `=` is that of the call.
"""

from functools import partial
from typing import Any

from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import FLOAT32, DType, Node, TensorType, Value, dtypes, inference
from edgelint_passes.ir.graph import values_in
from edgelint_passes.lowering.decompositions.registry import Decomposition
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.release_table import ReleaseTable

TABLE = ReleaseTable("decompositions")
DTYPES = ("float32", "float16", "int64")  # a line that names none is for all others
WHOLE = "whole"  # marks an operator that torch could decompose, and `to_edge` does not
ROUGH = "rough"  # marks a step whose arguments or shapes are only those of one sample
_OPERANDS = frozenset(("self", "other"))


def decomposition_of(call: EdgeNode) -> Decomposition | None:
    operator, dtype = call.operator, _dtype_of(call)
    kind = "int64" if dtype.is_discrete else "float16" if dtype.bits == 16 else "float32"
    line = TABLE.get(f"{operator.full_name} {kind}") or TABLE.get(operator.full_name)
    if line is None and "decomposes" in operator.flags and operator.is_kernel:
        call.unknown_reason = (
            f"how {operator.title} decomposes" if operator.namespace == "aten" else None
        )
    return partial(_expand, line) if line and WHOLE not in line else None


def _dtype_of(call: Node) -> DType:
    return next((v.dtype for v in (*call.inputs, *call.outputs) if v.is_tensor), FLOAT32)


def _expand(line: dict[str, Any], call: Node, build: Builder) -> list[Value]:
    expansion = _Expansion(call, build)
    for name, args, results, *is_approximate in line["steps"]:
        expansion.add(name, args, results, bool(is_approximate) or "varies" in line)
    returned = list(map(expansion.argument, line["returns"]))
    if "may need" in line and build.nodes:
        needs = " or ".join(name.partition(".")[0] for name in line["may need"])
        unknown_reason = f"whether {call.operator.title} needs {needs} for these arguments"
        edge_nodes_of(build.nodes)[-1].unknown_reason = unknown_reason
    if "varies" in line and build.nodes:
        expansion.read_the_rest(edge_nodes_of(build.nodes)[-1])
    # A call may have more results than its samples had, or of other types than a rough step gives.
    last = len(returned) - 1
    return [expansion.typed(returned[min(n, last)], value) for n, value in enumerate(call.outputs)]


class _Expansion:
    def __init__(self, call: Node, build: Builder) -> None:
        self._call, self._build, self._made = call, build, list[Value]()
        self._typed: set[Value] = set()

    def add(
        self, name: str, args: dict[str, Any], results: list[Any], is_approximate: bool
    ) -> None:
        given = {key: self.argument(argument) for key, argument in args.items()}
        values = (value for argument in given.values() for value in values_in(argument))
        first = next((value for value in values if value.is_tensor), None)
        operands = _OPERANDS & args.keys()
        if first and any(given[key] is None and str(args[key])[0] == "$" for key in operands):
            self._made += [first] * len(results)  # as for a weight that this call leaves out
            return
        like = first.type if first else self._call.outputs[0].type
        if name.startswith("arange"):  # it numbers the places along one side of the result
            like = like._replace(shape=like.shape[-1:])
        types = [self._type(dtype, shape, like) for dtype, shape in results]
        self._made += self._build.ops(name, types, **given)
        edge_nodes_of(self._build.nodes)[-1].is_approximate |= is_approximate

    def argument(self, encoded: Any) -> Any:
        if type(encoded) is list:
            return list(map(self.argument, encoded))
        mark, name = (encoded[:1], encoded[1:]) if type(encoded) is str else ("", "")
        if mark in ("#", "@"):
            return self._dtype(name) if mark == "@" else self._build.constant(self._dtype(name))
        if mark in ("%", ">"):
            return (self._made if mark == "%" else self._call.outputs)[int(name)]
        if mark != "$":
            return encoded
        name, _, place = name.partition(".")
        given = self._call.args[name]
        return values_in(given)[: int(place) + 1][-1] if place else given

    def read_the_rest(self, node: EdgeNode) -> None:
        """Makes the node read the inputs that no step reads, as the real decomposition may."""
        read = {value for node in self._build.nodes for value in node.inputs}
        if rest := [value for value in self._call.inputs if value not in read]:
            node.bind("rest", rest)

    def typed(self, found: Value, wanted: Value) -> Value:
        maker = found.producer
        if maker not in self._build.nodes or maker is None:
            return found
        if found in self._typed:
            return self._build.add_node(maker.operator, [Value("", wanted.type)], maker.args).output
        found.type, found.size = wanted.type, wanted.size
        self._typed.add(found)
        return found

    def _dtype(self, name: str) -> DType:
        if name[0] in "$%>":
            found: DType = self.argument(name).dtype
            return found
        return _dtype_of(self._call) if name == "=" else dtypes.named(name)

    def _type(self, dtype: str, shape: Any, like: TensorType) -> TensorType:
        named = self.argument(shape) if shape else None
        sizes = named.shape if type(named) is Value else () if shape == [] else like.shape
        return inference.fresh(like, sizes, self._dtype(dtype))
