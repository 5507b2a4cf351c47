"""Words and tables for what a profile measured. Callers escape them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from edgelint.findings.layers import in_modules
from edgelint.report.times import in_milliseconds
from edgelint.results import Deployment, NodeTime, Outcome
from edgelint_passes.lowering.build_lines import title_of
from edgelint_passes.phrases import counted, in_bytes
from edgelint_passes.rules.options import EXACT_DB, SideBySide

Key = TypeVar("Key", bound=Hashable)
_MAX_ROWS, _LEAST_SHARE = 8, 0.01


def sections(outcome: Outcome) -> Iterator[tuple[str, list[list[str]]]]:
    """For each profile, a sentence and a table of where the time goes. The table may be empty."""
    shown = {(n.program, n.release and n.target): n for n in outcome.deployments if n.profile}
    for deployment in shown.values():
        subject = deployment.program if outcome.has_several_programs else "it"
        subject += f" for {deployment.target}" if outcome.targets[1:] and deployment.release else ""
        yield sentence(deployment, subject), _rows(deployment)


def sentence(deployment: Deployment, subject: str) -> str:
    profile = deployment.profile
    assert profile
    facts = [f"a call takes {in_milliseconds(profile.nanoseconds / 1e6)}"]
    if profile.counts_cycles:
        facts = [f"a call takes {profile.nanoseconds:,.0f} cycles"]
    if profile.load_nanoseconds is not None:
        facts.append(f"loading takes {in_milliseconds(profile.load_nanoseconds / 1e6)}")
    if profile.peak_bytes:
        facts.append(f"memory grows by {in_bytes(profile.peak_bytes)} at the peak")
    if profile.dump:
        return f"{profile.dump} has {profile.tried} of {subject}: {', '.join(facts)}."
    shapes = ", ".join(str(list(shape)) for shape in profile.shapes)
    given = f"{profile.tried} of {shapes}" if shapes else "no input"
    return f"Profiled {subject} on {given}: {', '.join(facts)}."


def shares_by(times: Iterable[NodeTime], key: Callable[[NodeTime], Key]) -> dict[Key, float]:
    """The largest first."""
    shares: dict[Key, float] = {}
    for time in times:
        shares[key(time)] = shares.get(key(time), 0) + time.share
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def _rows(deployment: Deployment) -> list[list[str]]:
    """One for all the nodes of an operator that one line of Python makes."""

    def key(time: NodeTime) -> Hashable:
        return time.operator, time.backend, time.source

    rows, shares = [], shares_by(deployment.node_times, key)
    for kind, share in list(shares.items())[:_MAX_ROWS]:
        first, *others = (time for time in deployment.node_times if key(time) == kind)
        modules = list(dict.fromkeys(filter(None, (time.module for time in (first, *others)))))
        places = [f"{first.source.path}:{first.source.line}"] if first.source else []
        places += [in_modules(modules)] if modules else []
        where = ", ".join(places) or f"{'most ' * bool(others)}at {first.node}"
        backend = title_of(first.backend) if first.backend else "CPU"
        row = [f"{share:4.0%}", first.operator, backend, counted(1 + len(others), "node"), where]
        rows += [row] if share >= _LEAST_SHARE else []
    rest = 1 - sum(list(shares.values())[: len(rows)])
    return rows + ([[f"{rest:4.0%}", "all others", "", "", ""]] if rows and rest >= 0.005 else [])


def agreement(both: SideBySide) -> str:
    """How far the outputs have moved."""
    known = {place: figure for place, figure in enumerate(both.decibels) if figure is not None}
    if known and set(known.values()) == {EXACT_DB}:
        return f"the same on {both.tried}"
    words = {EXACT_DB: "is the same", -EXACT_DB: "has another shape, or is nothing like it was"}
    worst = sorted(known, key=known.__getitem__)[:_MAX_ROWS]
    parts = [
        f"output {n} {words.get(int(known[n]), f'agrees to {known[n]:.1f} dB')}" for n in worst
    ]
    return f"{', '.join(parts)}, on {both.tried}" if parts else "not compared, as all are random"
