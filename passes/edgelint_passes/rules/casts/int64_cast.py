from edgelint_passes.analysis.int32_casts import narrow_to_int32
from edgelint_passes.editing.edits import Edit, Retype, SetArgument, keep_copying
from edgelint_passes.ir import INT32, INT64, Node, Op
from edgelint_passes.rules.rule import Context, Fix, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class Int64Cast(Rule):
    """A cast to int64 inside the model, on a backend that has no int64.

        rows = self.table(ids.long())  # ids.int() serves as well

    The fix casts to int32. It is safe where value ranges prove that nothing computed from the
    result overflows, and unsafe where they do not. There is none if a reader needs int64 or if the
    type reaches an output.
    """

    name = "int64-cast"
    usual = Variant(Pattern.INT64, only_where_stated=True)
    roots = (Op.CAST,)
    advice = "cast to int32 if the values fit"

    def check(self, node: Node, graph: Context) -> Match | None:
        result = node.output
        if result.dtype is not INT64 or node.input.dtype is INT64:
            return None
        if all(reader is graph.output for reader in result.readers):
            return None
        message = f"casts {node.input.type} to int64"
        narrowing = narrow_to_int32(node, graph)
        if narrowing is None:
            return self.match(node, message)
        edits: list[Edit] = [Retype(value, INT32) for value in narrowing.values]
        edits += [edit for cast in narrowing.idle_casts for edit in keep_copying(cast)]
        edits += [SetArgument(cast, "dtype", INT32) for cast in narrowing.casts]
        fix = None
        with graph.builder(like=node) as build:
            for reader in narrowing.literals:
                narrow = build.cast(reader.args["other"], INT32)
                edits += [*build.insert(before=reader), SetArgument(reader, "other", narrow)]
            fix = Fix(edits, None if narrowing.fits else "a value beyond int32 would wrap")
        return self.match(node, message, fix)
