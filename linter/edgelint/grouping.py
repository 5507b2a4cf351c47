"""Turns a finding for each node into one for each rule and line of Python."""

import zlib
from collections.abc import Iterable

from edgelint import paths, results
from edgelint.remedies import offer_and_help
from edgelint.settings import Settings
from edgelint.sources.repository import Origin, Repository
from edgelint.sources.traces import code_of, module_of, trace_of
from edgelint_passes.engine import Found
from edgelint_passes.findings import Finding
from edgelint_passes.model import Model
from edgelint_passes.profiles import Cost
from edgelint_passes.targets import assess

_MAX_MESSAGE, _MAX_SOURCE_TEXT = 600, 160


def origin_of(finding: Finding, repository: Repository) -> Origin:
    return repository.origin(trace_of(finding.nodes[0])) if finding.nodes else Origin()


def fingerprint(finding: Finding, origin: Origin) -> str:
    """Leaves out whatever a re-export changes: node names, line numbers, folders and counts."""
    frame = origin.frame
    # Version 1 of the baseline leaves out a file's name if that holds a colon.
    name = [part for part in frame.parts[-1:] if ":" not in part] if frame else []
    site = (*name, frame.function, code_of(frame.text)) if frame else ()
    text = "\n".join((finding.rule, finding.topic, *site)).encode(errors="replace")
    # Two cheap checksums: importing hashlib takes longer than checking a small model.
    return f"{zlib.crc32(text):08x}{zlib.adler32(text):08x}"


def group(
    found: Iterable[Found], path: str, model: Model, settings: Settings, repository: Repository
) -> list[results.Finding]:
    groups: dict[object, list[tuple[Found, Cost, Origin]]] = {}
    for each in found:
        finding = each.finding
        origin, cost = (
            origin_of(finding, repository),
            assess(finding, settings.options.target, model),
        )
        line = (origin.file, origin.line) if origin.file else origin.frame
        # Nodes that a fix would treat differently are never passed off as one.
        fixability = finding.fix and settings.counts_as_safe(finding)
        groups.setdefault((finding.rule, finding.topic, line, fixability), []).append(
            (each, cost, origin)
        )
    merged = [_merge(members, path, model, settings) for members in groups.values()]
    return sorted(
        merged, key=lambda each: (-each.rank, each.rule, each.source or each.recorded or ())
    )


def _merge(
    members: list[tuple[Found, Cost, Origin]], path: str, model: Model, settings: Settings
) -> results.Finding:
    (worst, _), cost, origin = max(members, key=lambda member: member[1].severity)
    findings = [found.finding for found, _, _ in members]
    nodes = [node for finding in findings for node in finding.nodes]
    modules = module_patterns(module_of(node) for node in nodes)
    details = []
    if len(findings) > 1:
        are_alike = all(finding.message == worst.message for finding in findings)
        details.append(f"{len(findings)} times" if are_alike else f"and {len(findings) - 1} more")
    if modules:
        details.append(f"in {modules[0]}" + " and elsewhere" * (len(modules) > 1))
    if origin.library and all(each.library == origin.library for _, _, each in members):
        details.append(f"made inside {origin.library}")
    message = worst.message + (f" ({', '.join(details)})" if details else "")
    source = recorded = None
    if origin.frame:
        frame = origin.frame
        recorded = results.Source(
            frame.short_path[-200:], frame.line, frame.text[:_MAX_SOURCE_TEXT]
        )
    if origin.file:
        text = origin.file.lines[origin.line - 1].strip()[:_MAX_SOURCE_TEXT]
        source = results.Source(paths.for_display(origin.file.path), origin.line, text)
    fix, help = offer_and_help(worst, path, model, settings)
    return results.Finding(
        rule=worst.rule,
        severity=cost.severity.label,
        path=path,
        message=message[:_MAX_MESSAGE],
        cost=cost.sentence,
        help=help,
        nodes=tuple(node.name for node in nodes),
        modules=tuple(modules),
        programs=tuple(dict.fromkeys(each.program.name for each, _, _ in members if each.program)),
        count=max(len(nodes), len(findings)),
        source=source,
        recorded=recorded,
        fix=fix,
        fingerprint=fingerprint(worst, origin),
    )


def module_patterns(modules: Iterable[str]) -> list[str]:
    """`layers.0.mlp` and `layers.1.mlp` become `layers.*.mlp`."""
    families: dict[tuple[str, ...], list[list[str]]] = {}
    for module in dict.fromkeys(filter(None, modules)):
        parts = module.split(".")
        families.setdefault(tuple("*" if part.isdigit() else part for part in parts), []).append(
            parts
        )
    return [
        ".".join(
            column[0] if len(set(column)) == 1 else "*" for column in zip(*family, strict=True)
        )
        for family in families.values()
    ]
