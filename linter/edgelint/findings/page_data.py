"""Takes from a checked program what the page shows of it."""

from collections.abc import Iterator

from edgelint.findings.layers import alike_modules
from edgelint.findings.measurements import line_of, title_of_node
from edgelint.page_graph import PageGraph, PageNode, Part
from edgelint.project.repository import Repository
from edgelint_passes.analysis.delegates import definition, readers_of
from edgelint_passes.analysis.kernels import cpu_operators
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.ir import CONVERSIONS, Node, Op, Value
from edgelint_passes.ir.graph import FUSED
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.context import Context
from edgelint_passes.targets.catalogue import GENERIC

MAX_NODES = 50_000
_MAX_LISTED, _MAX_TEXT, _MAX_DEPTH, _MAX_POINTS = 8, 2000, 32, 1000
Numbers = dict[Node, int]


def page_graph(graph: Context, repository: Repository) -> PageGraph:
    forecast, program = graph.forecast, graph.program
    is_placed = graph.has_own_forecast or graph.target is GENERIC
    is_placed &= forecast.is_lowered or forecast.outcome is not Outcome.FAILS_TO_LOWER
    drawn = [part for node in program.nodes for part in _parts(node)]
    boxes = _with_their_boxes(drawn[:MAX_NODES])
    numbers = {node: number for number, node in enumerate(boxes)}
    kernels: dict[Node | None, list[Node]] = {}
    for kernel in forecast.nodes if is_placed else ():
        origin = forecast.origin_of(kernel)
        kernels.setdefault(origin if origin in numbers else None, []).append(kernel)
    times = _times(program.nodes, forecast) if is_placed else {}

    def described(node: Node) -> PageNode:
        count = cpu_operators(kernels.get(node, ())).total()
        place, reason = _place(node, count, forecast) if is_placed else ("unknown", "")
        title = node.args["delegate"].backend if node.op is Op.DELEGATE else title_of_node(node)
        line = line_of(node, repository)
        return PageNode(
            name=node.path[:_MAX_TEXT],
            operator="view" if node.op is Op.ELIDED_VIEW else title[:_MAX_TEXT],
            place=place,
            kernels=count,
            nanoseconds=times.get(node, 0),
            cpu_nanoseconds=forecast.cpu_time_of([node]) if is_placed else 0,
            module=node.module,
            boxes=boxes[node],
            call=node.delegate_call.name if node.delegate_call else None,
            sources=sorted({numbers[source] for source in _sources(node) if source in numbers}),
            inputs=_types(node.inputs),
            outputs=_types(node.outputs),
            refusal=reason[:_MAX_TEXT],
            line=f"{line.path}:{line.line}\n{line.text}" if line else "",
        )

    nodes, rest = list(map(described, boxes)), kernels.get(None, ())
    if count := cpu_operators(rest).total():
        title = "the rest" if drawn[MAX_NODES:] else "inputs and outputs"
        time = sum(map(forecast.kernel_time, rest))
        nodes.append(PageNode(title, title, "cpu", count, time, time))
    layers, in_use = alike_modules(boxes), forecast.arena.in_use if is_placed else []
    step = len(in_use) // _MAX_POINTS + 1
    return PageGraph(
        method=program.name,
        target=graph.target.name,
        is_placed=is_placed,
        nodes=nodes,
        left_out=len(drawn[MAX_NODES:]),
        nanoseconds=forecast.nanoseconds if is_placed else None,
        layers={name: [numbers[node] for node in own] for name, own in layers.items()},
        backends={call.name: call.args["delegate"].backend for call in program.delegate_calls},
        weights=_weights(graph, layers, numbers),
        arena=[max(in_use[start : start + step]) for start in range(0, len(in_use), step)],
        at_the_peak=list(_at_the_peak(forecast, numbers)) if is_placed else [],
    )


def _parts(node: Node) -> list[Node]:
    """A delegate call is drawn as the operators that it runs, where those are known."""
    inside = [inner for inner in node.delegated or () if inner.raw is not FUSED]
    return inside or [node] * (node.op is not Op.ASSERT_METADATA)


def _sources(node: Node) -> Iterator[Node]:
    pending = list(node.inputs)
    for value in pending:
        producer = definition(value).producer
        if producer and producer.raw is FUSED and len(pending) < MAX_NODES:
            pending += producer.inputs
        elif producer:
            yield producer


def _with_their_boxes(nodes: list[Node]) -> dict[Node, list[str]]:
    """The nodes in the order of drawing. The quantizer's have no module, and join a neighbour's."""

    def own_boxes(node: Node) -> list[str]:
        if node.delegate_call:
            return [node.delegate_call.name]
        return list(filter(None, node.module.split(".")))[:_MAX_DEPTH]

    def is_loose(node: Node) -> bool:
        return node.op in CONVERSIONS and not own_boxes(node)

    of_weights = {n: None for n in nodes if is_loose(n) and all(x.is_stored for x in n.inputs)}
    boxes: dict[Node, list[str]] = {}
    for node in (node for node in nodes if node not in of_weights):
        source = next(_sources(node), None) if is_loose(node) else None
        own = boxes[source] if source in boxes and not source.delegate_call else own_boxes(node)
        for early in (n for n in _sources(node) if n in of_weights and n not in boxes):
            boxes[early] = [] if node.delegate_call else own
        boxes[node] = own
    return boxes | {node: [] for node in of_weights if node not in boxes}


def _times(nodes: list[Node], forecast: Forecast) -> dict[Node, float]:
    times: dict[Node, float] = {}
    for node in nodes:
        own = {part: forecast.time_of([part]) for part in _parts(node)}
        rest = forecast.call_time(node) - sum(own.values()) if node.op is Op.DELEGATE else 0
        times |= {part: time + rest / len(own) for part, time in own.items()}
    return times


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


def _weights(graph: Context, layers: dict[str, list[Node]], numbers: Numbers) -> list[Part]:
    """By name, with those of repeated layers as one. A .pte has no names, so there by type."""
    program, seen = graph.program, set()
    layer_of = {node.module: name for name, nodes in layers.items() for node in nodes}
    alike: dict[str, list[Value]] = {}
    for where, values in (
        ("on the CPU", program.state),
        ("in the delegate", program.delegate_weights),
    ):
        for value in values:
            place = (program.weights.storage_of(value) or value, value.type.offset)
            module, dot, attribute = value.state_name[:_MAX_TEXT].rpartition(".")
            name = f"{layer_of.get(module, module)}{dot}{attribute}" or f"{value.type} {where}"
            if place not in seen:
                seen.add(place)
                alike.setdefault(name, []).append(value)
    parts = []
    for name, values in alike.items():
        readers = [reader for value in values for reader in readers_of(value)]
        readers += [user for n in readers if n.raw is FUSED for user in n.output.users]
        nodes = [numbers[reader] for reader in readers if reader in numbers]
        label = f"{name}, the sum of {len(values):,}" if values[1:] else name
        parts.append(Part(label, sum(value.type.nbytes for value in values), nodes))
    if graph.model.delegate_bytes and not program.delegate_weights:
        calls = [numbers[call] for call in program.delegate_calls if call in numbers]
        parts.append(Part("compiled delegates", graph.model.delegate_bytes, calls))
    return sorted(parts, key=lambda part: -part.nbytes)


def _at_the_peak(forecast: Forecast, numbers: Numbers) -> Iterator[Part]:
    for value, nbytes in forecast.arena.at_the_peak():
        node, words = forecast.holder_of(value)
        nodes = [numbers[part] for part in (_parts(node) if node else ()) if part in numbers]
        yield Part(words.rstrip(",")[:_MAX_TEXT], nbytes, nodes)
