from collections.abc import Iterator

from edgelint_passes.analysis.constants import bytes_freed_by, needed_by
from edgelint_passes.analysis.delegates import work_on_weights
from edgelint_passes.analysis.foldable import MAX_BYTES, foldable_values, is_a_broadcast
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.editing.edits import Precompute
from edgelint_passes.editing.state import PRECOMPUTED
from edgelint_passes.ir import Dialect, Medium, Node, Op, Value
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note

_NANOSECONDS_A_BYTE = 0.5  # what a stored byte has to save on each call
_ROOM, _LEAST_ROOM = 0.015, 2**16  # for constants: a share of the weights, or this many bytes
_PARTLY = "partly delegated"
_WORTH_ANY_ROOM = 0.1  # of the time


class ConstantComputation(Rule):
    """Work that depends on no input, and runs on every call.

    Position ids, causal masks, interpolated embeddings and weight normalization are the usual ones.
    The fix stores the result, and drops the weights that nothing reads any more. In a file it is a
    rounding fix, since numpy computes the result. In the passes it is safe.

    It does not store what is cheaper to compute, such as a tensor of zeros, or a weight that is
    broadcast. Constants that replace no weight may add 1.5% to the weights, or 64 KiB, and more
    only to save a tenth of the time.

    A weight's permute or dequantize is no finding, since delegates absorb it, and nothing is
    computed ahead from a quantized or half-precision weight in a wider type. Nor is a lone number,
    though for a delegate the passes store the float that `x + 1` needs.
    On xnnpack, functions such as `sin` stay in the delegate: a stored result could differ from the
    device's own in the last bit, deep models amplify that, and they cost little.
    """

    name = "constant-computation"
    usual = Variant(note("it runs on every call, unless lowering computes it ahead"))
    impact = Impact.BOTTLENECK
    fix_kind = FixKind.MERGE
    advice = "compute it in __init__ and keep it with register_buffer"

    def check_program(self, graph: Context) -> Iterator[Match]:
        target = graph.target
        foldable = foldable_values(
            graph, lambda n: target.may_rebuild(n) or target.approximates(n) or n in graph.skipped
        )
        budget = _Budget(graph, foldable)
        for value, work in foldable.items():
            node = value.producer
            if not node or node.removed or not work or _is_a_lone_number(value, graph):
                continue
            if all(user.outputs and user.output in foldable for user in value.readers):
                continue
            edits = list(map(Precompute, budget.worth_storing(value)))
            graded = Fix.safe if _is_in_the_passes(graph) else Fix.rounding
            message = f"computes the same {value.type} on every call"
            # A large one must not hide in a group behind a small mask.
            topic = "large" if value.type.nbytes > MAX_BYTES else ""
            yield self.match(node, message, graded(edits) if edits else None, topic=topic)
        if graph.program.pte and graph.forecast.delegates and graph.forecast.nanoseconds:
            yield from self._behind_a_delegate(graph, graph.forecast.nanoseconds)

    def _behind_a_delegate(self, graph: Context, total: float) -> Iterator[Match]:
        """A delegate call has other inputs too, so what follows it cannot be stored in place."""
        work = (node for node in work_on_weights(graph.ir) if node.outputs)
        hidden = [n for n in work if not n.delegate_call and n.output not in graph.constants]
        if graph.forecast.cpu_time_of(hidden) >= _WORTH_ANY_ROOM * total:
            hidden.sort(key=graph.forecast.kernel_time, reverse=True)
            message = "computes the same tensors on every call, partly inside a delegate"
            yield self.match(hidden, message, topic=_PARTLY)._replace(needs_lowering=True)

    def time_lost(self, match: Match, graph: Context) -> float:
        """The time of the work behind the result. Shared work counts for the first result only."""
        if match.topic == _PARTLY:
            return graph.forecast.cpu_time_of(match.nodes)
        work, counted = list(match.nodes), graph.memory(_Counted)
        for node in work:
            for source in filter(None, (value.producer for value in needed_by(node))):
                if source not in counted:
                    counted.add(source)
                    work.append(source)
        return graph.forecast.time_of(work)


def _is_in_the_passes(graph: Context) -> bool:
    is_a_file = graph.model.medium in (Medium.ARCHIVE, Medium.PTE)
    return graph.dialect is Dialect.EDGE and not is_a_file


def _is_a_lone_number(value: Value, graph: Context) -> bool:
    """Whether it is a scalar to leave alone. The cast of 1 in `x + 1` is not: it splits a call."""
    node = value.producer
    if value.type.numel != 1:
        return False
    if not (node and node.op is Op.CAST and node.input.is_stored and _is_in_the_passes(graph)):
        return True
    backends = graph.target.backends(graph.options.runtime)
    return graph.is_quantized or not any(backend.delegate for backend in backends)


class _Counted(set[Node]):
    """The nodes whose time is already counted for a finding."""


class _Budget:
    def __init__(self, graph: Context, foldable: dict[Value, bool]) -> None:
        self._graph, self._foldable = graph, foldable
        state = graph.program.state
        added = [value for value in state if value.state_name.startswith(PRECOMPUTED)]
        spent = (v.type.nbytes for v in added if any(user.op not in HEAVY for user in v.users))
        held = [*(value for value in state if value.users), *graph.program.delegate_weights]
        weights = sum(value.type.nbytes for value in held)
        self._room = max(weights * _ROOM, _LEAST_ROOM) - sum(spent)

    def worth_storing(self, value: Value) -> list[Value]:
        """Picks what to store: the value or else, as for an expanded mask, its sources."""
        chosen, pending = [], [value]
        for x in pending:
            is_work = self._foldable.get(x) and not _is_a_lone_number(x, self._graph)
            if x.producer is None or not is_work:
                continue
            if self._takes(x):
                chosen.append(x)
            elif len(pending) < 16:
                pending += [v for v in dict.fromkeys(needed_by(x.producer)) if v not in pending]
        return chosen

    def _takes(self, value: Value) -> bool:
        graph = self._graph
        if not graph.can_store(value) or is_a_broadcast(value):
            return False
        growth = value.type.nbytes - bytes_freed_by(value)
        gain = graph.forecast.gain_of([Precompute(value)])
        if growth > 0 and gain < _WORTH_ANY_ROOM * (graph.forecast.estimate or 0):
            if growth > self._room or gain < growth * _NANOSECONDS_A_BYTE:
                return False
            self._room -= growth
        return gain > 0 and growth <= MAX_BYTES
