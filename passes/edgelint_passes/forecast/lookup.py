"""Finds the probed call that is most like a node."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from edgelint_passes.forecast.signature import Signature, signature_of
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.targets.outcomes import Cause, Failure, Release
from edgelint_passes.targets.table import Entry, Recipe, Row, Table

_TWINS = {
    "dim_order_ops._to_dim_order_copy.default": "aten._to_copy.default",
    "dim_order_ops._clone_dim_order.default": "aten.clone.default",
    "aten.contiguous.default": "aten.clone.default",
}


class Precedent(NamedTuple):
    entry: Entry
    recipe: Recipe | None
    failure: Failure | None  # only where it is certain
    nearest: list[Row]

    def is_unsure_in(self, release: Release) -> bool:
        """Whether the calls that are most like it went wrong."""
        return not self.failure and all(
            row.is_unsure or (row.failure and row.failure.holds_in(release)) for row in self.nearest
        )


def precedent_for(node: Node, table: Table, fits: Callable[[Recipe], bool]) -> Precedent | None:
    """`fits` says whether a recipe agrees with what the target's conditions say of the node."""
    spelling, entry = next(_entries(node, table), ("", None))
    if entry is None:
        return None
    signature = signature_of(node)
    if spelling in _TWINS.values() and spelling != node.operator.spelling:
        signature = signature._replace(details=signature.details[:1])  # their arguments differ
    rows = entry.rows.get(signature.dtypes)
    alike = (
        rows or max(entry.rows.items(), key=lambda item: _likeness(item[0], signature.dtypes))[1]
    )
    nearest = _nearest(alike, signature)
    lowered = [row for row in alike if row.recipe]
    fitting = [row for row in lowered if row.recipe and fits(row.recipe)] or lowered
    recipe = _nearest(fitting, signature)[0].recipe if fitting else None
    failure = entry.always or (_certain_failure(entry, rows, signature) if rows else None)
    if rows is None and not failure:  # an operator that is missing is so for every dtype
        every = (row.failure for each in entry.rows.values() for row in each)
        is_missing = all(each and each.cause is Cause.KERNEL for each in every)
        failure = _certain_failure(entry, alike, signature) if is_missing else None
    return Precedent(entry, recipe, failure, nearest)


def _entries(node: Node, table: Table) -> Iterator[tuple[str, Entry]]:
    spelling = node.operator.spelling
    functional = spelling.replace("_.", ".") if node.operator.writes else spelling
    is_view_copy = "view_copy" in node.operator.flags
    view = spelling.replace("_copy.", ".") if is_view_copy else spelling
    for each in (_TWINS.get(spelling, spelling), functional, view):
        if entry := table.entry(each):
            yield each, entry


def _likeness(first: str, second: str) -> tuple[int, bool]:
    """The same kinds of dtype count most, since float16 mostly decomposes as float32 does."""
    pairs = list(
        zip(first.replace(">", ",").split(","), second.replace(">", ",").split(","), strict=False)
    )
    same = sum(
        (a == b) + 2 * (("f" in a) == ("f" in b)) - 4 * (("c" in a) != ("c" in b)) for a, b in pairs
    )
    return same - abs(len(first) - len(second)) // 3, "f32" in first


def _nearest(rows: list[Row], signature: Signature) -> list[Row]:
    def distance(row: Row) -> int:
        pairs = zip(row.details or (), signature.details, strict=False)
        # A tensor's word is its kind, its rank and its size, and the last matters least.
        return sum(a != b and 1 + (a[:2] != b[:2]) + (a[:1] != b[:1]) for a, b in pairs)

    distances = list(map(distance, rows))
    least = min(distances)
    return [row for row, each in zip(rows, distances, strict=True) if each == least]


def _certain_failure(entry: Entry, rows: list[Row], signature: Signature) -> Failure | None:
    details = list(signature.details)
    if same := next((row for row in rows if row.details in (None, details)), None):
        return same.failure
    return next(filter(None, map(entry.telltales.get, enumerate(details))), None)


def is_main(op: Op, node: Node) -> bool:
    """Whether a step of this operator is the node itself, and not a part around it."""
    own = node.operator.functional_op
    if own in (Op.LINEAR, Op.MATMUL):
        return op in (Op.LINEAR, Op.ADDMM, Op.MM)
    return op is own and op is not Op.OTHER
