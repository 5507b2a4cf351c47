"""A model in a few lines, and what changed between two."""

from collections import Counter
from collections.abc import Iterator

from edgelint.report.escaping import printable
from edgelint.results import Finding
from edgelint_passes.ir.model import Model, Program
from edgelint_passes.wording import in_bytes

Facts = dict[str, str]
_MAX_NAMED = 8


def model_facts(model: Model) -> Facts:
    facts = {"format": model.container}
    if model.weight_bytes is not None:
        facts["weights"] = _size(model.weight_bytes)
    if model.delegate_bytes:
        facts["delegate data"] = _size(model.delegate_bytes)
    facts["methods"] = ", ".join(program.name for program in model.programs)
    return facts


def program_facts(program: Program) -> Facts:
    facts = {f"{side} {position}": str(value.type) for side, position, value in program.boundary()}
    if not program.is_lowered:
        return facts | {"operators": str(len(program.nodes))}
    backends = Counter(node.args["delegate"].backend for node in program.delegate_calls)
    facts["backends"] = ", ".join(sorted(backends)) or "none"
    facts["delegate calls"] = str(backends.total())
    facts["CPU operators"] = str(len(program.cpu_operators))
    return facts if program.arena_bytes is None else facts | {"arena": _size(program.arena_bytes)}


def summary_lines(model: Model) -> list[str]:
    lines = [f"{name}: {fact}" for name, fact in model_facts(model).items()]
    for program in model.programs:
        if not program.is_getter:
            lines.append(f"method {program.name}")
            lines += [f"  {name}: {fact}" for name, fact in program_facts(program).items()]
        if program.is_lowered and program.cpu_operators:
            common = Counter(node.operator.title for node in program.cpu_operators).most_common()
            named = ", ".join(f"{count} {title}" for title, count in common[:_MAX_NAMED])
            lines.append(f"  on the CPU: {named}{', ...' if common[_MAX_NAMED:] else ''}")
    return [printable(line) for line in lines]


def difference_lines(
    old: Model, new: Model, before: list[Finding], after: list[Finding]
) -> list[str]:
    lines = list(_changes(model_facts(old), model_facts(new)))
    if not lines and old.weights_checksum != new.weights_checksum:
        lines.append("weights: the same size, with other contents")
    pairs = {program.name: program for program in old.programs}
    for program in new.programs:
        # A method's name says nothing where each file has just one.
        counterpart = (
            old.programs[0] if len(pairs) == len(new.programs) == 1 else pairs.get(program.name)
        )
        changes = list(_program_changes(counterpart, program)) if counterpart else []
        lines += [f"method {program.name}", *(f"  {line}" for line in changes)] if changes else []
    changes = list(_finding_changes(before, after))
    lines += ["findings", *(f"  {line}" for line in changes)] if changes else []
    return [printable(line) for line in lines]


def _size(count: int) -> str:
    return in_bytes(count) + (f" ({count:,} bytes)" if count >= 1000 else "")


def _changes(old: Facts, new: Facts) -> Iterator[str]:
    for name in old | new:
        if old.get(name) != new.get(name):
            yield f"{name}: {old.get(name, 'none')} -> {new.get(name, 'none')}"


def _program_changes(old: Program, new: Program) -> Iterator[str]:
    yield from _changes(program_facts(old), program_facts(new))
    before, after = (Counter(node.operator.spelling for node in each.nodes) for each in (old, new))
    for spelling in sorted(before | after):
        if change := after[spelling] - before[spelling]:
            yield f"{change:+5} {spelling} ({before[spelling]} -> {after[spelling]})"
    if before == after and (count := (_calls(new) - _calls(old)).total() or _rewired(old, new)):
        yield f"other shapes, arguments or inputs at {count} of the operators; see `edgelint show`"


def _calls(program: Program) -> Counter[str]:
    """Each node by all but its name and its inputs' names."""
    return Counter(
        repr((node.operator.name, [str(value.type) for value in node.outputs], node.literals))
        for node in program.nodes
    )


def _rewired(old: Program, new: Program) -> int:
    def edges(program: Program) -> Counter[tuple[str, ...]]:
        return Counter(
            (
                node.operator.name,
                *(v.producer.operator.name if v.producer else "" for v in node.inputs),
            )
            for node in program.nodes
        )

    return (edges(new) - edges(old)).total() + (
        old.is_getter and old.graph.outputs != new.graph.outputs
    )


def _finding_changes(before: list[Finding], after: list[Finding]) -> Iterator[str]:
    counts: list[Counter[str]] = [Counter(), Counter()]
    for count, findings in zip(counts, (before, after), strict=True):
        for finding in findings:
            count[finding.fingerprint] += finding.count
    for fingerprint, finding in {each.fingerprint: each for each in before + after}.items():
        line = finding.source or finding.recorded
        if change := counts[1][fingerprint] - counts[0][fingerprint]:
            place = f" at {line.path}:{line.line}" if line else ""
            yield f"{change:+5} {finding.severity}[{finding.rule}]{place}"
