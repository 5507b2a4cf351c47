"""A graph with the facts that hold of it, whatever the backend."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from edgelint_passes.analysis import quantization
from edgelint_passes.analysis.aliasing import NEVER, Aliasing, names_a_format, returns_its_input
from edgelint_passes.analysis.constants import Constants
from edgelint_passes.analysis.gradients import differentiable_values
from edgelint_passes.analysis.ranges import Ranges
from edgelint_passes.analysis.shapes import unsure_shapes
from edgelint_passes.analysis.softmax_guards import skipped_nodes
from edgelint_passes.analysis.zero_signs import sign_sensitive_values
from edgelint_passes.ir import FLOAT32, Dialect, Graph, Node, Op, Program, Value, sizes

T = TypeVar("T")


class AnalysedGraph:
    """A graph and its analyses. Each runs on first use, and stays conservative under edits."""

    def __init__(self, ir: Graph, program: Program, parent: "AnalysedGraph | None" = None) -> None:
        self.ir = ir
        self.program = program
        self.dialect = program.dialect
        self.is_outermost = parent is None
        self.built: dict[Hashable, Sequence[Value]] = {}  # values that fixes built, for reuse
        self._parent = parent
        self._of_the_program: dict[Any, Any] = parent._of_the_program if parent else {}

    def __iter__(self) -> Iterator[Node]:
        return iter(self.ir)

    @property
    def inputs(self) -> list[Value]:
        return self.ir.inputs

    @property
    def output(self) -> Node:
        """The node that returns the graph's results."""
        return self.ir.output

    @cached_property
    def aliasing(self) -> Aliasing:
        coarse = Aliasing(self.ir)
        state = [value for value in self.inputs if value.is_stored and value.is_tensor]
        if not any(coarse[value].last_write != NEVER or coarse[value].marks for value in state):
            return coarse
        # Tell the stored tensors apart, or one KV cache would count as a write to every weight.
        memory = {value: self.program.weights.storage_of(value) for value in state}
        return coarse if None in memory.values() else Aliasing(self.ir, memory)

    @cached_property
    def range_of(self) -> Ranges:
        return Ranges(self.aliasing, self.program.weights)

    @cached_property
    def range_as_stored(self) -> Ranges:
        """Like `range_of`, but also reads tensor constants, which are in no `state_dict`."""
        return Ranges(self.aliasing, self.program.weights, reads_constants=True)

    @cached_property
    def constants(self) -> Constants:
        return Constants(self.ir, self.aliasing)

    @cached_property
    def unsure_shapes(self) -> set[Value]:
        return unsure_shapes(self.ir, bool(self._parent and self._parent.unsure_shapes))

    @cached_property
    def sign_sensitive(self) -> set[Value]:
        is_a_branch = not (self.is_outermost or self.output.delegate_call)
        return sign_sensitive_values(self.ir, is_a_branch)

    @cached_property
    def skipped(self) -> set[Node]:
        return skipped_nodes(self.program)

    @cached_property
    def is_quantized(self) -> bool:
        return any(node.op is Op.QUANTIZE for node in self.program.nodes)

    @cached_property
    def _differentiable(self) -> set[Value]:
        return differentiable_values(self.ir, self.aliasing, is_subgraph=not self.is_outermost)

    def program_analysis(self, analysis: Callable[[Program], T]) -> T:
        """The cached result of an analysis of the whole program, such as one target needs."""
        if analysis not in self._of_the_program:
            self._of_the_program[analysis] = analysis(self.program)
        result: T = self._of_the_program[analysis]
        return result

    def carries_gradient(self, value: Value) -> bool:
        if self.dialect is Dialect.EDGE or value.dtype.is_discrete:
            return False
        is_written = self.aliasing[value].last_write != NEVER
        return value in self._differentiable or (is_written and bool(self._differentiable))

    def note_inserted(self, node: Node) -> None:
        self.aliasing.add(node)
        known = self.__dict__.get("_differentiable")
        if known is not None and any(value in known for value in node.inputs):
            known.update(node.outputs)

    def note_redirected(self, old: Value, new: Value) -> None:
        self.aliasing.merge(new, old)
        if old in self.__dict__.get("sign_sensitive", ()):
            self.sign_sensitive.add(new)

    def is_noop(self, node: Node) -> bool:
        """Whether the readers of a node that keeps its input's elements can read that input."""
        source, result = node.input, node.output
        if any(extra.users or extra.must_stay for extra in node.outputs[1:]):
            return False
        return self.can_replace(source, result, since=node, shared=returns_its_input(node))

    def can_replace(self, source: Value, result: Value, since: Node, shared: bool = False) -> bool:
        """Whether no one could tell if `source` took the place of `result`.

        The caller knows that `result` has the elements that `source` has when `since` runs.
        `shared` says that the two are already one piece of memory.
        """
        if result.must_stay or not source.type.matches(result.type) or self.aliasing.switches_mode:
            return False
        if self._may_change_format(result, since):
            return False
        kept, dropped = self.aliasing[source], self.aliasing[result]
        if "reshapes" in kept.marks | dropped.marks:
            return False
        same_strides = source.type.strides == result.type.strides
        if result.is_output and (source.is_output or not source.producer or not same_strides):
            return False
        if not source.producer and not _may_be_its_input(since) and _is_returned_itself(result):
            return False
        if "strides" in dropped.marks and not (shared and same_strides):
            return False
        if shared:
            return not any(user.subgraphs for user in result.users) if dropped.exits > 1 else True
        if max(kept.last_write, dropped.last_write) >= since.position:
            return False
        # A copy resolves a conjugate or negated view. Lowering makes a write-back a write in place.
        if "lazy" in kept.marks or "written_back" in kept.marks:
            return False
        if not dropped.exits:
            return True
        others = kept.exits - (kept is dropped)
        return not (others or kept.is_external or kept.is_partial)

    def _may_change_format(self, result: Value, since: Node) -> bool:
        """Whether removing `since` could change the memory format that torch infers.

        Export can record the stride of a size-1 dimension wrongly after a view. In an unusual dim
        order that stride decides whether a tensor is channels-last, so only a node that passes
        strides on unchanged may go. An edge graph has no views.
        """
        if self.dialect is Dialect.EDGE or not any(map(sizes.may_be_one, result.shape)):
            return False
        order = result.type.dim_order
        return order != sorted(order) and not all(map(_passes_strides_on, (since, result.producer)))

    def can_read_later(self, value: Value, since: Node) -> bool:
        """Whether a later node would find in `value` what `since` finds in it."""
        return self.aliasing.is_never_written_from(value, since) and not self.aliasing.switches_mode

    def has_no_later_write(self, *path: Node) -> bool:
        """Whether nothing writes the values that some nodes read and make."""
        touched = ((value, node) for node in path for value in (*node.inputs, node.output))
        return all(self.can_read_later(value, node) for value, node in touched if value.is_tensor)

    def can_skip(self, first: Node, second: Node) -> bool:
        """Whether the second of two views, or of two copies, could read the first one's input."""
        if bool(first.operator.aliases) != bool(second.operator.aliases):
            return bool(self.program.pte) and self.has_no_later_write(first)
        if not first.operator.aliases:
            return self.has_no_later_write(first)
        return not self.aliasing[first.input].marks and not self.aliasing.switches_mode

    def can_become_a_view(self, node: Node) -> bool:
        """Whether the dialect's own view operators share memory exactly when this node does."""
        is_alike = bool(node.operator.aliases) != (self.dialect is Dialect.EDGE)
        return (is_alike or node.op is Op.ELIDED_VIEW) and not node.output.must_stay

    def survives_requantizing(self, dequantize: Node, quantize: Node) -> bool:
        """Whether `quantize` gives back exactly the integers that `dequantize` was given."""
        params = quantization.parameters(dequantize)
        if not params or params != quantization.parameters(quantize):
            return False
        integers = self.range_of(dequantize.input)
        in_range = params.quant_min <= integers.low and integers.high <= params.quant_max
        return in_range and dequantize.output.dtype is FLOAT32


def _may_be_its_input(node: Node) -> bool:
    """Whether the node may return its input tensor itself, and not a view of it."""
    is_idle = node.op in (Op.CAST, Op.CLONE, Op.DROPOUT) and node.input.dtype is node.output.dtype
    return is_idle and bool(node.operator.aliases)


def _is_returned_itself(value: Value) -> bool:
    same = [value]
    for alias in same:
        same += [n.output for n in alias.users if _may_be_its_input(n) and n.input is alias]
    return any(alias.is_output for alias in same)


def _passes_strides_on(node: Node | None) -> bool:
    if node and node.op in (Op.CAST, Op.CLONE):
        return not names_a_format(node)
    return bool(node and node.op in (Op.ALIAS, Op.DETACH, Op.DROPOUT, Op.PERMUTE, Op.SLICE))
