"""One method on one target: its nodes and findings, and what a link can select of them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from edgelint.page_graph import PageGraph
from edgelint.report.escapes import printable
from edgelint.results import Deployment, Finding, Marks, Outcome

Json = dict[str, Any]
_MAX_FINDINGS = 20  # that the details of a selection list


def for_the_page(text: str) -> str:
    return printable(text).replace(" -> ", " → ")


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def address_of(outcome: Outcome, deployment: Deployment) -> Json:
    method, target = printable(deployment.program), deployment.shown.target
    return {"model": printable(outcome.path), "method": method, "target": target}


def findings_of(outcome: Outcome, graph: PageGraph) -> list[Finding]:
    here = (finding for finding in outcome.by_target if graph.target in finding.targets)
    return [finding for finding in here if not finding.programs or graph.method in finding.programs]


class View:
    def __init__(self, outcome: Outcome, deployment: Deployment, graph: PageGraph) -> None:
        self.outcome, self.deployment, self.graph = outcome, deployment, graph
        is_timed = deployment.shown.delegate_calls is not None
        self.nanoseconds = graph.nanoseconds if is_timed else None
        self._named: dict[str, list[int]] = {}
        for number, node in enumerate(graph.nodes):
            for name in filter(None, (node.name, node.call)):
                self._named.setdefault(name, []).append(number)
        self.findings: dict[str, Finding] = {}  # by their ids in an address
        self.findings_at: dict[int, list[str]] = {}
        seen: Counter[str] = Counter()
        for finding in findings_of(outcome, graph):
            # A fingerprint can stand for several lines with the same code.
            key = finding.fingerprint + "-" * seen[finding.fingerprint]
            seen[finding.fingerprint] += 1
            self.findings[key] = finding
            for number in self.nodes_of(finding):
                self.findings_at.setdefault(number, []).append(key)
        marks = outcome.comparison.marks if outcome.comparison else {}
        self.marks = marks.get(deployment.program, Marks({}, {}))
        self.changed = set(self.named(n for names in self.marks.nodes.values() for n in names))
        self.beside_a_loss = set(
            self.in_modules(n for own in self.marks.modules.values() for n in own)
        )
        self.selections: dict[tuple[str, str], Json] = {}

    def named(self, names: Iterable[str]) -> list[int]:
        return list(dict.fromkeys(n for name in names for n in self._named.get(name, ())))

    def nodes_of(self, finding: Finding) -> list[int]:
        inner = self.named(finding.inner_nodes)
        calls = {self.graph.nodes[number].call for number in inner}
        return [*self.named(name for name in finding.nodes if name not in calls), *inner]

    def in_modules(self, modules: Iterable[str]) -> list[int]:
        """The own nodes of these modules. One name may stand for repeated layers."""
        wanted = set(filter(None, modules))
        layers = (n for name in wanted for n in self.graph.layers.get(name, ()))
        own = (number for number, node in enumerate(self.graph.nodes) if node.module in wanted)
        return sorted({*layers, *own}) if wanted else []

    def findings_among(self, nodes: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(key for n in nodes for key in self.findings_at.get(n, ())))

    def share_of(self, nodes: Iterable[int]) -> float:
        time = sum(self.graph.nodes[number].nanoseconds for number in nodes)
        return time / self.nanoseconds if self.nanoseconds else 0

    def time_fact(self, nodes: Iterable[int]) -> list[list[str]]:
        basis = "measured" if self.deployment.node_times else "estimated"
        return [["Time", f"{percent(self.share_of(nodes))}, {basis}"]] if self.nanoseconds else []

    def select(self, kind: str, title: str, nodes: Iterable[int], key: str = "") -> Json | None:
        """Returns the link to some nodes, or None if there are none."""
        numbers, title = list(dict.fromkeys(nodes)), for_the_page(title)
        if not numbers:
            return None
        kernels = sum(self.graph.nodes[number].kernels for number in numbers)
        facts = [["Nodes", f"{len(numbers):,} of {len(self.graph.nodes):,}"]]
        facts += [["CPU operators", f"{kernels:,}"]] if self.graph.is_placed else []
        self.selections[kind, key or title] = {
            "kind": kind,
            "key": key or title,
            "title": title,
            "nodes": numbers,
            "facts": [*facts, *self.time_fact(numbers)],
            "findings": self.findings_among(numbers)[:_MAX_FINDINGS],
        }
        return {kind: key or title}
