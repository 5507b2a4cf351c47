"""The sections beside the drawing: time, bytes, memory, noise, the signature and what to link."""

import shlex
from collections.abc import Iterator, Sequence

from edgelint.page_graph import Part
from edgelint.report.sentences import in_a_few_words
from edgelint.report.times import size_of_the_shares
from edgelint.report.views.view import Json, View, for_the_page, percent
from edgelint_passes.lowering.build_lines import title_of
from edgelint_passes.phrases import counted, in_bytes

_MOST_BARS, _MOST_PORTS = 8, 12


def sections_of(view: View) -> list[Json]:
    """Each has an `id` and a `title`, and maybe an `outline`, a `caption`, `bars` and `facts`."""
    parts = _noise, _time, _bytes, _arena, _signature, _needs
    return [section for part in parts for section in part(view)]


def _bar(label: str, figure: str, share: float, link: Json | None, on_the_cpu: float = 0) -> Json:
    lengths = {"length": f"{min(share, 1):.1%}", "hatched": f"{on_the_cpu:.1%}"}
    return {"label": for_the_page(label), "figure": figure, "link": link, **lengths}


def _time(view: View) -> Iterator[Json]:
    section, nodes = {"id": "time", "title": "Where the time goes"}, view.graph.nodes
    if not view.nanoseconds:
        caption = "No speeds are known for this target. --profile-from reads a device's times."
        yield from [section | {"caption": caption}] if view.graph.is_placed else []
        return
    groups = {}
    for name, own in view.graph.layers.items():
        count = len({nodes[number].module for number in own})
        groups[f"{name}, the sum of {count:,}" if count > 1 else name] = own
    loose: dict[str, list[int]] = {}
    for number, node in enumerate(nodes):
        backend = f" in {title_of(view.graph.backends[node.call])}" if node.call else ""
        loose.setdefault(node.operator + backend, []).extend([] if node.module else [number])
    groups |= {f"{name}, {counted(len(own), 'node')}": own for name, own in loose.items() if own}
    ranked = sorted(groups.items(), key=lambda pair: -view.share_of(pair[1]))
    others = [number for _, own in ranked[_MOST_BARS:] for number in own]
    bars = []
    for label, own in (*ranked[:_MOST_BARS], ("all others", others)):
        if share := view.share_of(own):
            on_the_cpu = sum(nodes[n].cpu_nanoseconds for n in own) / view.nanoseconds / share
            link = view.select("time", label, own)
            bars.append(_bar(label, percent(share), share, link, on_the_cpu))
    if (rest := 1 - view.share_of(range(len(nodes)))) >= 0.01:
        bars.append(_bar("the runtime's own work", percent(rest), rest, None))
    size = size_of_the_shares(view.deployment.shown)
    caption = (
        ("Measured" if view.deployment.node_times else "Estimated") + f" {size}" * bool(size) + "."
    )
    caption += " A module's self time leaves out the modules in it." * bool(view.graph.layers)
    yield section | {"caption": f"{caption} The hatched part runs on the CPU.", "bars": bars}


def _bars_of(view: View, kind: str, parts: Sequence[Part], whole: int, noun: str) -> list[Json]:
    """The largest parts, and one bar for all the others."""
    shown, others = list(parts[:_MOST_BARS]), parts[_MOST_BARS:]
    if others:
        nodes = [number for part in others for number in part.nodes]
        shown.append(
            Part(counted(len(others), f"more {noun}"), sum(n.nbytes for n in others), nodes)
        )
    return [
        _bar(
            name,
            in_bytes(nbytes),
            nbytes / max(whole, 1),
            view.select(kind, name, nodes, str(place)),
        )
        for place, (name, nbytes, nodes) in enumerate(shown)
    ]


def _bytes(view: View) -> Iterator[Json]:
    total = sum(part.nbytes for part in view.graph.weights)
    bars = _bars_of(view, "weight", view.graph.weights, total, "weight")
    yield {
        "id": "bytes",
        "title": f"Where the bytes go: {in_bytes(total)} of weights in this file",
        "bars": bars,
    }


def _arena(view: View) -> Iterator[Json]:
    facts, sizes = view.deployment.shown, view.graph.arena
    if facts.arena_bytes is None or not sizes:
        return
    most = max(*sizes, 1)
    steps = "".join(f"V{100 - size / most * 98:.1f}H{step + 1}" for step, size in enumerate(sizes))
    outline = {
        "width": len(sizes),
        "path": f"M0 100{steps}V100z",
        "peak": sizes.index(max(sizes)) + 0.5,
    }
    beside = {
        "The delegate's scratch": facts.delegate_scratch_bytes,
        "The delegate's state": facts.delegate_persistent_bytes,
        "Inside XNNPACK, estimated": facts.delegate_workspace_bytes,
        "The method allocator's pool": facts.method_pool_bytes,
    }
    yield {
        "id": "arena",
        "title": f"The arena: {in_bytes(facts.arena_bytes)}",
        "outline": outline,
        "caption": "What is in use over time. At the peak:",
        "bars": _bars_of(view, "tensor", view.graph.at_the_peak, most, "tensor"),
        "facts": [[name, in_bytes(nbytes)] for name, nbytes in beside.items() if nbytes],
    }


def _noise(view: View) -> Iterator[Json]:
    layers = view.deployment.fidelity.worst_layers if view.deployment.fidelity else []
    bars = []
    for layer in layers[:_MOST_BARS]:
        link = {"node": layer.node} if view.named([layer.node]) else None
        label = f"{layer.operator} in {layer.module or layer.node}"
        bars.append(_bar(label, str(layer), layer.added_noise / layers[0].added_noise, link))
    section = {"id": "noise", "title": "Where quantization loses most", "bars": bars}
    caption = "Measured in torch. A bar is the noise that one layer adds."
    yield from [section | {"caption": caption}] if bars else []


def _signature(view: View) -> Iterator[Json]:
    facts = []
    for side, ports in zip(("Input", "Output"), view.deployment.signature or (), strict=False):
        facts += [[f"{side} {n}", str(port)] for n, port in enumerate(ports[:_MOST_PORTS])]
        if others := ports[_MOST_PORTS:]:
            facts.append([counted(len(others), f"more {side.lower()}"), "see the JSON report"])
    yield from (
        [{"id": "signature", "title": "What the app passes and gets", "facts": facts}]
        if facts
        else []
    )


def _needs(view: View) -> Iterator[Json]:
    if needs := view.deployment.shown.needs:
        yield {
            "id": "needs",
            "title": "What the app has to link",
            "facts": [["Runtime", for_the_page(in_a_few_words(needs))]]
            + [["Kernels", for_the_page(", ".join(needs.kernels))]] * bool(needs.kernels),
            "command": for_the_page(shlex.join(["edgelint", "needs", view.outcome.path])),
        }
