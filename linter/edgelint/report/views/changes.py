"""The list of what changed. An entry is a link where something on the page shows the change."""

from collections.abc import Iterator

from edgelint.report.comparison import changed_figures, finding_changes, status_of
from edgelint.report.profiles import agreement
from edgelint.report.views.view import Json, View, for_the_page

# By the first words of a change.
_SECTIONS = dict.fromkeys(("file", "weights", "delegate data"), "bytes")
_SECTIONS |= {"arena": "arena", "state": "arena", "time": "time", "backends": "needs"}
_SECTIONS |= dict.fromkeys(("input", "output"), "signature")
_PLACES = {"delegate calls": ("delegate", "mixed"), "CPU operators": ("cpu", "mixed")}
Change = tuple[str, Json | list[int] | None]  # its words, and a link or the nodes that it concerns


def changes_of(view: View, sections: set[str]) -> Json | None:
    comparison = view.outcome.comparison
    if comparison is None:
        return None
    entries = []
    found = [*_figures(view, sections), *_findings(view), *_contents(view, sections)]
    for number, (text, target) in enumerate(dict(found).items()):
        link = (
            view.select("change", text, target, str(number)) if isinstance(target, list) else target
        )
        entries.append({"text": for_the_page(text), "link": link})
    title = f"Since {comparison.base}, it is {status_of(comparison)}"
    return {"id": "changes", "title": for_the_page(title), "entries": entries}


def _about(name: str, view: View, sections: set[str]) -> Json | list[int] | None:
    if section := _SECTIONS.get(name.rstrip("0123456789 ")):
        return {"section": section} if section in sections else None
    if name in _PLACES:
        return [n for n, node in enumerate(view.graph.nodes) if node.place in _PLACES[name]]
    is_of_nodes = name.startswith(("other shapes", "operators"))
    return sorted(view.changed | view.beside_a_loss) if is_of_nodes else None


def _figures(view: View, sections: set[str]) -> Iterator[Change]:
    assert view.outcome.comparison
    for before, after in view.outcome.comparison.forecasts:
        if after[:2] == view.deployment[:2]:
            for name, cell in changed_figures(before, after):
                yield f"{name}: {cell}", _about(name, view, sections)
            if after.side_by_side:
                yield f"outputs: {agreement(after.side_by_side)}", None


def _findings(view: View) -> Iterator[Change]:
    outcome, graph = view.outcome, view.graph
    assert outcome.comparison
    for finding, text in finding_changes(outcome):
        # A file with one target may have been lowered for another before.
        is_here = graph.target in finding.targets or not outcome.targets[1:]
        is_here &= graph.method in finding.programs or not (
            finding.programs and outcome.has_several_programs
        )
        if finding.fingerprint in view.findings:
            yield text.strip(), {"finding": finding.fingerprint}
        elif is_here and finding in outcome.comparison.gone:
            yield text.strip(), view.in_modules(finding.modules)


def _contents(view: View, sections: set[str]) -> Iterator[Change]:
    assert view.outcome.comparison
    method = None
    for line in view.outcome.comparison.changes:
        text = line.strip()
        if line.startswith("method "):
            method = line.removeprefix("method ")
        elif method not in (None, view.deployment.program):
            continue
        elif text[0] in "+-":
            operator = text.split()[1]
            added = view.named(view.marks.nodes.get(operator, ()))
            yield text, added or view.in_modules(view.marks.modules.get(operator, ()))
        else:
            yield text, _about(text.partition(":")[0], view, sections)
