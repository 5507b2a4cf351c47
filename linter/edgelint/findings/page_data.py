"""One program on one target, as the plain data that the page draws."""

from collections import Counter
from typing import Any

from edgelint.disk import paths
from edgelint.project.repository import Repository
from edgelint.project.traces import trace_of
from edgelint_passes.analysis.kernels import cpu_operators
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.context import Context
from edgelint_passes.targets.catalogue import GENERIC

MAX_NODES = 50_000
_MAX_LISTED, _MAX_TEXT, _MAX_POINTS = 8, 200, 1000


def picture(graph: Context, repository: Repository) -> dict[str, Any]:
    """Returns the page's data for one graph. Nodes refer to strings by their index in `texts`."""
    forecast, program = graph.forecast, graph.program
    is_placed = graph.has_own_forecast or graph.target is GENERIC
    is_placed &= forecast.is_lowered or forecast.outcome is not Outcome.FAILS_TO_LOWER
    nodes = [node for node in program.nodes if node.op is not Op.ASSERT_METADATA][:MAX_NODES]
    numbers = {node: number for number, node in enumerate(nodes)}
    kernels: dict[Node | None, list[Node]] = {}
    for kernel in forecast.nodes if is_placed else ():
        origin = forecast.origin_of(kernel)
        kernels.setdefault(origin if origin in numbers else None, []).append(kernel)
    texts: dict[str, int] = {"": 0}

    def text(words: str) -> int:
        return texts.setdefault(words[:_MAX_TEXT], len(texts))

    def row(node: Node) -> list[Any]:
        count = cpu_operators(kernels.get(node, ())).total()
        place, reason = _place(node, count, forecast) if is_placed else ("unknown", "")
        return [
            node.name[:_MAX_TEXT],
            text(node.args["delegate"].backend if node.op is Op.DELEGATE else node.operator.title),
            text(node.module),
            text(place),
            count,
            round(forecast.time_of([node])) if is_placed else 0,
            sorted({numbers[v.producer] for v in node.inputs if v.producer in numbers}),
            text(_types(node.inputs)),
            text(_types(node.outputs)),
            text(reason),
            text(_line(node, repository)),
        ]

    rows = list(map(row, nodes))
    if count := cpu_operators(kernels.get(None, ())).total():
        title = "the rest" if len(nodes) == MAX_NODES else "inputs and outputs"
        rows.append([title, text(title), 0, text("cpu"), count, 0, [], 0, 0, 0, 0])
    is_timed = is_placed and forecast.nanoseconds is not None
    return {
        "method": program.name,
        "target": graph.target.name,
        "isPlaced": is_placed,
        "nodes": rows,
        "texts": list(texts),
        "leftOut": max(len(program.nodes) - MAX_NODES, 0),
        "nanoseconds": forecast.nanoseconds if is_timed else None,
        "noise": _noise(graph),
        "bytes": _bytes(graph),
        "arena": _arena(forecast, numbers) if is_placed else None,
    }


def _place(node: Node, count: int, forecast: Forecast) -> tuple[str, str]:
    kernels, is_delegated = forecast.on_cpu(node), forecast.is_delegated(node)
    if not count:
        return "delegate" if is_delegated else "free", ""
    refusals = filter(None, map(forecast.refusal_of, kernels)) if forecast.target.delegate else ()
    reasons = "; ".join(dict.fromkeys(refusal.reason for refusal in refusals))
    return "mixed" if is_delegated else "cpu", reasons


def _types(values: list[Value]) -> str:
    listed = (str(value.type) if value.is_tensor else "a number" for value in values[:_MAX_LISTED])
    return ", ".join(listed) + (", ..." if values[_MAX_LISTED:] else "")


def _line(node: Node, repository: Repository) -> str:
    frame, file, line, _ = repository.origin(trace_of(node))
    if frame is None:
        return ""
    place = f"{paths.for_display(file.path)}:{line}" if file else f"{frame.short_path}:{frame.line}"
    return f"{place}\n{frame.text}"


def _noise(graph: Context) -> list[dict[str, Any]]:
    measured = graph.measured.fidelity
    rows = []
    for layer in measured.worst_layers if measured else ():
        label = f"{layer.operator} in {layer.module or layer.node}"[:_MAX_TEXT]
        row = {"node": layer.node, "label": label, "figure": str(layer), "added": layer.added_noise}
        rows.append(row)
    return rows


def _bytes(graph: Context) -> list[tuple[str, int]]:
    """The size of each weight, by its name, or by its type in a .pte, which has no names."""
    program, seen = graph.program, set()
    sizes: Counter[str] = Counter()
    for kind, values in (("CPU", program.state), ("delegate", program.delegate_weights)):
        for value in values:
            place = (program.weights.storage_of(value) or value, value.type.offset)
            if place not in seen:
                seen.add(place)
                sizes[value.state_name[:_MAX_TEXT] or f"{kind}.{value.type}"] += value.type.nbytes
    if graph.model.delegate_bytes and not program.delegate_weights:
        sizes["compiled delegates"] = graph.model.delegate_bytes
    return sizes.most_common(MAX_NODES)


def _arena(forecast: Forecast, numbers: dict[Node, int]) -> dict[str, Any]:
    def holder(value: Value, nbytes: int) -> list[Any]:
        node, words = forecast.holder_of(value)
        return [words.rstrip(",")[:_MAX_TEXT], nbytes, node and numbers.get(node)]

    sizes = forecast.arena.in_use
    step = len(sizes) // _MAX_POINTS + 1
    return {
        "planned": forecast.arena_bytes,
        "scratch": forecast.delegate_scratch_bytes,
        "sizes": [max(sizes[start : start + step]) for start in range(0, len(sizes), step)],
        "peak": [holder(*pair) for pair in forecast.arena.at_the_peak()[:_MAX_LISTED]],
    }
