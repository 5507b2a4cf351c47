from collections.abc import Iterator

from edgelint_passes.analysis.state import written_inputs
from edgelint_passes.ir import Model, Program, Role, Value
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Match, Rule, Variant
from edgelint_passes.targets.costs import warning


class UnsharedState(Rule):
    """Methods that each get their own copy of a buffer that one of them writes.

    With `prefill` and `decode`, decoding then sees an empty KV cache. A .pt2 does not say how it
    will be lowered, so silence this rule if you share the buffers already. In a .pte, buffers have
    no names unless they are shared, so two methods that keep state of the same types are reported.

    The app also has to give the methods one arena, as `Module` does with `share_memory_arenas`.
    """

    name = "unshared-state"
    usual = Variant(warning("one method does not see what the other has written"))
    advice = (
        "lower with ExecutorchBackendConfig(emit_mutable_buffer_names=True, "
        "memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True))"
    )

    def check_model(self, model: Model, options: Options) -> Iterator[Match]:
        holders: dict[str, dict[str, Value]] = {}
        written: set[str] = set()
        for program in model.programs if model.programs[1:] else ():
            changed = written_inputs(program.graph, with_unknown=True)
            for value in _own_buffers(program):
                key = value.state_name or str(value.type)
                holders.setdefault(key, {}).setdefault(program.name, value)
                written.update([key] if value.is_mutated or value in changed else [])
        by_methods: dict[tuple[str, ...], list[Value]] = {}
        for key, held in holders.items():
            if key in written and len(held) > 1:
                by_methods.setdefault(tuple(held), []).append(next(iter(held.values())))
        for methods, (first, *others) in by_methods.items():
            buffer = first.state_name or f"a buffer of {first.type}"
            more = f" and {len(others)} more" if others else ""
            message = f"{' and '.join(methods)} each get their own copy of {buffer}{more}"
            yield self.match(first.readers[:1], message, topic=" ".join(methods))


def _own_buffers(program: Program) -> list[Value]:
    """The buffers that a method reads, except those that a .pte puts in the shared arena."""
    buffers = (value for value in program.state if value.role is Role.BUFFER and value.readers)
    return [x for x in buffers if not (x.is_literal or (program.arena_bytes and x.is_shared))]
