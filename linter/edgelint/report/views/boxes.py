"""The boxes of the drawing, with their captions and their details."""

from collections import Counter
from collections.abc import Sequence

from edgelint.report.escapes import printable
from edgelint.report.views.tree import Group, Tree
from edgelint.report.views.view import Json, View, percent
from edgelint_passes.lowering.build_lines import title_of
from edgelint_passes.phrases import counted

_PLACES = {"delegate": "in the delegate", "cpu": "on the CPU", "mixed": "partly on the CPU"}
_PLACES["free"] = "as no kernel"
_MAX_CHARACTERS, _MAX_OPERATORS = 40, 3


def boxes_of(view: View) -> Json:
    """The nodes, and then the groups. A box refers to its words by their places in `texts`."""
    tree, texts = Tree(view.graph.nodes), dict[str, int]()
    groups, count = tree.groups(), len(view.graph.nodes)
    places = {group: count + number for number, group in enumerate(groups)}

    def text(words: str) -> int:
        return texts.setdefault(words, len(texts))

    nodes = []
    for number, node in enumerate(view.graph.nodes):
        owner = tree.owners.get(number)
        owner = title_of(view.graph.backends[node.call]) if owner and node.call else owner
        title = f"{node.operator} ({owner})" if owner else node.operator
        caption = _caption(view, title, node.outputs, [number], is_a_group=False)
        facts = [text(words) for fact in _facts(view, number) for words in fact]
        details = text(node.operator), text(node.line), facts, view.findings_at.get(number, [])
        nodes.append([node.name, list(map(text, caption)), node.sources, *details])
    open_at_first, described = set(tree.open_at_first()), []
    for group in groups:
        label = _label(view, group)
        caption = _caption(view, label, counted(len(group.nodes), "node"), group.nodes, True)
        if group is not tree.root and not group.is_a_module:
            view.select("group", label, group.nodes, str(places[group]))
        described.append(
            {
                "label": label,
                "caption": list(map(text, caption)),
                "children": [places[n] if isinstance(n, Group) else n for n in group.children],
                "isRepeats": group.is_repeats,
                "isOpenAtFirst": group in open_at_first,
            }
        )
    return {"nodes": nodes, "groups": described, "texts": list(texts)}


def _label(view: View, group: Group) -> str:
    """A delegate call is named for its backend, and for the operators that take its time."""
    if group.is_a_module or group.label not in view.graph.backends:
        return printable(group.label)
    counts, times = Counter[str](), dict[str, float]()
    for node in (view.graph.nodes[number] for number in group.nodes):
        counts[node.operator] += 1
        times[node.operator] = times.get(node.operator, 0) + node.nanoseconds
    ranked = sorted(counts, key=lambda name: -times[name])
    named = [f"{counts[n]} {n}" if counts[n] > 1 else n for n in ranked[:_MAX_OPERATORS]]
    more = ", …" * bool(ranked[_MAX_OPERATORS:])
    return printable(f"{title_of(view.graph.backends[group.label])}: {', '.join(named)}{more}")


def _caption(
    view: View, title: str, what: str, nodes: Sequence[int], is_a_group: bool
) -> list[str]:
    """A box's place, title, note and flag."""
    own, share = [view.graph.nodes[number] for number in nodes], view.share_of(nodes)
    place, *others = {node.place for node in own} - {"free"} or {"free"}
    kernels = sum(node.kernels for node in own)
    facts = [f"{kernels:,} CPU" * bool(kernels), _clipped(what), percent(share) * (share >= 0.01)]
    is_changed = not view.changed.isdisjoint(nodes)
    is_changed |= is_a_group and not view.beside_a_loss.isdisjoint(nodes)
    count = sum(not view.findings[key].is_minor for key in view.findings_among(nodes))
    flag = "✱" * is_changed + f"▲{count}" * bool(count)
    return ["mixed" if others else place, _clipped(title), " · ".join(filter(None, facts)), flag]


def _clipped(text: str) -> str:
    return printable(f"{text[:_MAX_CHARACTERS]}…" if text[_MAX_CHARACTERS:] else text)


def _facts(view: View, number: int) -> list[list[str]]:
    node = view.graph.nodes[number]
    runs = _PLACES.get(node.place, "")
    runs = f"in {title_of(view.graph.backends[node.call])}" if node.call else runs
    runs += f", as {counted(node.kernels, 'operator')}" if node.kernels > 1 else ""
    facts = [["Module", node.module], ["Takes", node.inputs], ["Gives", node.outputs]]
    facts += [["Runs", runs], ["Why", node.refusal], *view.time_fact([number])]
    facts += [["Changed", "it is new, or has other shapes or arguments"]] * (number in view.changed)
    return [[name, printable(words)] for name, words in facts if words]
