"""Which edits a .pte can take: with its own kernels, and its tensors where apps expect them."""

from collections.abc import Iterable, Sequence

from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.edits import (
    Drop,
    Edit,
    Insert,
    MakeContiguous,
    Precompute,
    Record,
    Redirect,
    Retype,
    SetArgument,
    stored_type,
)
from edgelint_passes.editing.forbidden_edits import newly_read
from edgelint_passes.ir import DType, Node, Op, Value
from edgelint_passes.ir.graph import values_in
from edgelint_passes.ir.pte_method import PteMethod, base_of

_FIRST_ARENA = 1
_VIEWS = (Op.ELIDED_VIEW, Op.POINTING_VIEW)


def fits_the_file(edits: Sequence[Edit], graph: AnalysedGraph) -> bool:
    pte = graph.program.pte
    if pte is None or pte.blocker:
        return False
    if pte.possible_views and not set(pte.possible_views.values()).isdisjoint(
        map(base_of, newly_read(edits))
    ):
        return False  # an opaque delegate may write over it
    return all(map(_Limits(edits, graph, pte).fits, edits))


class _Limits:
    def __init__(self, edits: Sequence[Edit], graph: AnalysedGraph, pte: PteMethod) -> None:
        self._graph, self._pte = graph, pte
        self._moves_the_boundary = any(type(edit) is Record for edit in edits)
        self._new_dtypes = {edit.value: edit.dtype for edit in edits if type(edit) is Retype}

    def fits(self, edit: Edit) -> bool:
        pte = self._pte
        match edit:
            case Insert(node, _) if node.op is Op.ELIDED_VIEW:
                return self._has_memory(node.input) and self._is_never_written(node.input)
            case Insert(node, _) if node.op not in (Op.JUMP, Op.LABEL):
                is_plain = all(map(_has_a_plain_layout, node.outputs)) and len(node.outputs) == 1
                return is_plain and self._has_a_kernel(node, [*node.inputs, *node.outputs])
            case Redirect(old, new):
                return self._can_replace(old, new, list(old.users))
            case SetArgument(node, _, results) if node is self._graph.output:
                pairs = zip(self._graph.ir.outputs, results, strict=True)
                return all(old is new or self._can_replace(old, new, [node]) for old, new in pairs)
            case SetArgument(node, name, Value() as new):
                can_read = node.op is Op.ELIDED_VIEW or self._has_a_kernel(node, [new])
                return can_read and self._is_as_reachable(node.args[name], new, [node])
            case SetArgument(_, _, argument):
                return not values_in(argument)
            case Retype(value, _):
                maker = value.producer
                is_made = (
                    not maker or maker.op is Op.ELIDED_VIEW or self._has_a_kernel(maker, [value])
                )
                return self._moves_the_boundary and is_made
            case Precompute(value):
                is_alike = pte.order_of(value) == stored_type(value).dim_order
                return pte.has_constants and is_alike and not _is_viewed(value)
            case Record(boundary):  # a bundle's test cases would no longer fit
                return (
                    not pte.is_bundled and boundary[:2] not in self._graph.program.recorded_scales
                )
            case Drop(value):
                return not value.must_stay  # an app can ask for it by name
        return not isinstance(edit, MakeContiguous)

    def _has_a_kernel(self, node: Node, values: list[Value]) -> bool:
        """A selective build may have a kernel only for the dtypes that the file calls it with."""
        kernel = self._pte.kernel_for(node)
        dtypes: set[DType] = {self._new_dtypes.get(value, value.dtype) for value in values}
        return kernel is not None and dtypes <= self._pte.kernels[kernel]

    def _can_replace(self, old: Value, new: Value, users: list[Node]) -> bool:
        pte, aliasing = self._pte, self._graph.aliasing
        if pte.order_of(old) != pte.order_of(new) or not self._is_as_reachable(old, new, users):
            return False
        if new.made_by(Op.ELIDED_VIEW) and new not in pte.slots:  # a copy becomes a view
            source = aliasing[base_of(new)]
            is_seen_twice = aliasing[old].exits and (source.exits or source.is_external)
            if is_seen_twice or not self._is_never_written(old):
                return False
        if self._graph.output in users:
            is_the_apps_memory = self._graph.ir.outputs.index(old) in pte.unplanned_outputs
            is_shared = base_of(new) is not new or _is_viewed(new) or new in pte.possible_views
            is_its_own = new.producer and not is_shared
            can_move_there = is_its_own and not (_is_viewed(old) or _reaches_a_delegate(new.users))
            return self._has_memory(new) and (bool(can_move_there) or not is_the_apps_memory)
        # Only XNNPACK is known to take one tensor as two of its inputs.
        opaque = (n for n in users if n.op is Op.DELEGATE and not n.delegated)
        return not any(
            base_of(new) in map(base_of, call.inputs)
            for call in opaque
            if base_of(old) is not base_of(new)
        )

    def _is_as_reachable(self, old: Value, new: Value, users: list[Node]) -> bool:
        """Whether the users can read `new` where it lies. Arenas may be of different memory."""
        views = {Op.ELIDED_VIEW, *([Op.POINTING_VIEW] if self._graph.aliasing[old].exits else ())}
        if any(user.op in views for user in users) and not self._has_memory(new):
            return False
        # XNNPACK reads a little past a tensor's end, and only an arena is sure to have that room.
        if _reaches_a_delegate(users) and not self._is_in_an_arena(new):
            return False
        places = [self._pte.places.get(base_of(value)) for value in (old, new)]
        return len({place.arena if place else _FIRST_ARENA for place in places}) == 1

    def _has_memory(self, value: Value) -> bool:
        """Whether it has a place in an arena, which a static view of it can share."""
        base, pte = base_of(value), self._pte
        if base.recipe or (base.producer and base.producer.op is Op.MOVE):
            return False
        is_the_apps_memory = any(self._graph.ir.outputs[n] is base for n in pte.unplanned_outputs)
        return (base in pte.places or base not in pte.slots) and not is_the_apps_memory

    def _is_in_an_arena(self, value: Value) -> bool:
        """As `_has_memory`, but also true of a dynamic view of such a tensor."""
        while value.producer and value.producer.op in _VIEWS:
            value = value.producer.input
        return self._has_memory(value)

    def _is_never_written(self, value: Value) -> bool:
        storage = self._graph.aliasing[value]
        return storage.last_write == NEVER and not storage.marks


def _reaches_a_delegate(users: Iterable[Node]) -> bool:
    """Whether one of them is a delegate call, or hands the same memory on to one."""
    reached = dict.fromkeys(users)
    pending = list(reached)
    for node in pending:
        if node.op in (*_VIEWS, Op.MOVE):
            later = [user for value in node.outputs for user in value.users if user not in reached]
            reached |= dict.fromkeys(later)
            pending += later
    return any(node.op is Op.DELEGATE for node in reached)


def _is_viewed(value: Value) -> bool:
    return any(user.op is Op.ELIDED_VIEW for user in value.users)


def _has_a_plain_layout(value: Value) -> bool:
    order = value.type.dim_order
    return order == sorted(order) or value.type.is_channels_last
