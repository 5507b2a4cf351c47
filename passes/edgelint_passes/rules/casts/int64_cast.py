from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.narrowing import narrow_to_int32
from edgelint_passes.dtypes import INT32, INT64
from edgelint_passes.edits import (
    Edit,
    Insert,
    Retype,
    SetArgument,
    keep_copying,
    replay,
    set_arguments,
)
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.rule import Rule


class Int64Cast(Rule):
    """A cast to int64 inside the model, on a backend that has no int64.

        rows = self.table(ids.long())  # ids.int() serves as well

    The fix casts to int32. It is safe where value ranges prove that nothing computed from the
    result overflows, and unsafe where they do not. There is none if a reader needs int64 or if the
    type reaches an output.
    """

    name = "int64-cast"
    roots = ("cast",)
    advice = "cast to int32 if the values fit"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        result = node.output
        if result.dtype is not INT64 or node.input.dtype is INT64:
            return None
        if all(reader is graph.graph.output for reader in result.readers):
            return None
        message = f"casts {node.input.type} to int64"
        narrowing = narrow_to_int32(node, graph)
        if narrowing is None:
            return self.finding(node, message)
        edits: list[Edit] = [Retype(value, INT32) for value in narrowing.values]
        edits += [edit for cast in narrowing.idle_casts for edit in keep_copying(cast)]
        edits += [SetArgument(cast, "dtype", INT32) for cast in narrowing.casts]
        edits += [edit for reader in narrowing.literals for edit in _narrow_other(reader, node)]
        risk = None if narrowing.fits else "a value beyond int32 would wrap"
        return self.finding(node, message, Fix(edits, risk))


def _narrow_other(reader: Node, template: Node) -> list[Edit]:
    number = reader.args["other"]
    cast = replay(template, number, number.type._replace(dtype=INT32))
    layout: dict[str, object] = (
        {"dim_order": []} if "dim_order" in cast.args else {"memory_format": None}
    )
    edits: list[Edit] = [Insert(cast, reader), *set_arguments(cast, {"dtype": INT32, **layout})]
    return [*edits, SetArgument(reader, "other", cast.output)]
