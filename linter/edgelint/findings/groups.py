"""Turns a match for each node into a finding for each rule and line of Python."""

import zlib
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from edgelint import results
from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.findings.advice import offer_and_help
from edgelint.findings.layers import alike_modules, in_modules
from edgelint.findings.recipes import Recipes
from edgelint.project.repository import Origin, Repository
from edgelint.project.traces import code_of, trace_of
from edgelint_passes.engine.severity import TRIVIAL, assess
from edgelint_passes.engine.walk import Located
from edgelint_passes.ir import Model, Program
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.match import Match
from edgelint_passes.targets.costs import ABSORBED, FREE, Severity

_MAX_MESSAGE, _MAX_SOURCE_TEXT = 600, 160


def origin_of(match: Match, repository: Repository) -> Origin:
    return repository.origin(trace_of(match.nodes[0])) if match.nodes else Origin()


def fingerprint(match: Match, origin: Origin) -> str:
    """Identifies a finding across re-exports, so without node names, line numbers or folders."""
    frame = origin.frame
    # Version 1 of the baseline leaves out a file's name if that holds a colon.
    name = [part for part in frame.parts[-1:] if ":" not in part] if frame else []
    site = (*name, frame.function, code_of(frame.text)) if frame else ()
    text = "\n".join((match.rule, match.topic, *site)).encode(errors="replace")
    # Two cheap checksums: importing hashlib takes longer than checking a small model.
    return f"{zlib.crc32(text):08x}{zlib.adler32(text):08x}"


def extent(found: Iterable[Located]) -> tuple[int, int]:
    """Returns the number of nodes, and the figure that the matches measure (or 0).

    A baseline records both, to detect growth. The matches of one program repeat its figure, as
    each of the tensors at an arena's peak does, so it counts once.
    """
    count, figures = 0, dict[Program | None, int]()
    for match, program, *_ in found:
        count += max(len(match.nodes), 1)
        figures[program] = max(figures.get(program, 0), match.amount or 0)
    return count, sum(figures.values())


def group(
    found: Iterable[Located],
    path: str,
    model: Model,
    settings: Settings,
    repository: Repository,
    recipes: Recipes | None,
) -> list[results.Finding]:
    """Merges matches into findings, sorted with errors first and then by cost."""
    groups: dict[object, list[tuple[Located, Origin]]] = {}
    for located in found:
        match = located.match
        origin = origin_of(match, repository)
        line = (origin.file, origin.line) if origin.file else origin.frame
        # Nodes that a fix would treat differently are never merged.
        fixability = match.fix and (settings.counts_as_safe(match) or match.fix.grade.name)
        key = (match.rule, match.topic, line, fixability, match.needs_lowering)
        groups.setdefault(key, []).append((located, origin))
    merged = [_merge(members, path, model, settings, recipes) for members in groups.values()]
    return _ranked(merged)


def across_targets(findings: list[results.Finding]) -> list[results.Finding]:
    """Merges the findings that several targets share, keeping the worst version of each."""
    alike: dict[object, list[results.Finding]] = {}
    seen: Counter[object] = Counter()
    for finding in findings:
        place = (finding.fingerprint, finding.source, finding.recorded)
        seen[place, finding.targets] += 1
        alike.setdefault((place, seen[place, finding.targets]), []).append(finding)
    merged = []
    for members in alike.values():
        worst = min(members, key=lambda finding: (finding.is_old, -finding.rank, finding.order))
        targets = tuple(target for finding in members for target in finding.targets)
        merged.append(replace(worst, targets=targets))
    return _ranked(merged)


def _ranked(findings: Iterable[results.Finding]) -> list[results.Finding]:
    def key(finding: results.Finding) -> tuple[object, ...]:
        return *finding.order, finding.rule, finding.source or finding.recorded or ()

    return sorted(findings, key=key)


def _share(members: list[tuple[Located, Origin]]) -> float | None:
    """The members' share of the time, in the program in which it is largest."""
    by_program: dict[Program | None, float] = {}
    for found, _ in members:
        if found.share is not None:
            by_program[found.program] = by_program.get(found.program, 0) + found.share
    return round(min(max(by_program.values()), 1), 4) if by_program else None


def _merge(
    members: list[tuple[Located, Origin]],
    path: str,
    model: Model,
    settings: Settings,
    recipes: Recipes | None,
) -> results.Finding:
    share, target = _share(members), settings.options.target
    lost = sum(found.nanoseconds for found, _ in members)
    costs = (
        (assess(found.match, target, model, share, lost), found.match, origin)
        for found, origin in members
    )
    cost, worst, origin = max(costs, key=lambda member: member[0].severity)
    matches = [found.match for found, _ in members]
    nodes = [node for match in matches for node in match.nodes]
    modules = list(alike_modules(nodes))
    details = []
    if len(matches) > 1:
        are_alike = all(match.message == worst.message for match in matches)
        details.append(f"{len(matches)} times" if are_alike else f"and {len(matches) - 1} more")
    if modules:
        details.append(in_modules(modules))
    if origin.library and all(other.library == origin.library for _, other in members):
        details.append(f"made inside {origin.library}")
    message = worst.message + (f" ({', '.join(details)})" if details else "")
    source = recorded = None
    if frame := origin.frame:
        text = frame.text[:_MAX_SOURCE_TEXT]
        recorded = results.Source(frame.short_path[-200:], frame.line, text)
    if origin.file:
        text = origin.file.lines[origin.line - 1].strip()[:_MAX_SOURCE_TEXT]
        source = results.Source(paths.for_display(origin.file.path), origin.line, text)
    is_free = cost.sentence.endswith((FREE.sentence, ABSORBED.sentence))
    is_cheap = is_free if share is None else share < TRIVIAL
    recipe = recipes.of(worst) if recipes else None
    count, figure = extent(found for found, _ in members)
    fix, help = offer_and_help(worst, path, model, settings, recipe)
    return results.Finding(
        rule=worst.rule,
        severity=cost.severity.label,
        path=path,
        message=message[:_MAX_MESSAGE],
        cost=cost.sentence,
        help=help,
        nodes=tuple((node.delegate_call or node).name for node in nodes),
        inner_nodes=tuple(node.path for node in nodes if node.delegate_call and model.is_lowered),
        modules=tuple(modules),
        programs=tuple(dict.fromkeys(found.program.name for found, _ in members if found.program)),
        count=count,
        source=source,
        recorded=recorded,
        fix=fix,
        fingerprint=fingerprint(worst, origin),
        targets=(target.name,),
        time_share=share,
        amount=figure or count,
        is_a_figure=bool(figure),
        is_among_targets=bool(settings.options.other_targets),
        is_minor=cost.severity is Severity.NOTE and is_cheap,
        is_about_size=RULES[worst.rule].family == "size",
        is_measured=any(found.is_measured for found, _ in members),
        recipe=recipe,
    )
