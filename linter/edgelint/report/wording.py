"""Sentences that several formats share. Callers escape them."""

from collections import Counter
from collections.abc import Iterator

from edgelint.results import Finding, Outcome, Report
from edgelint_passes.targets.costs import Severity
from edgelint_passes.wording import counted


def tally(report: Report) -> str:
    checked = counted(sum(outcome.was_checked for outcome in report.outcomes), "model")
    by_rank = Counter(finding.rank for finding in report.findings)
    kinds = [counted(by_rank[rank], rank.label) for rank in reversed(Severity) if by_rank[rank]]
    sentence = f"Checked {checked}: {', '.join(kinds) or 'no findings'}."
    by_safety = Counter(finding.fix.safety for finding in report.findings if finding.fix)
    ways = [
        f"{by_safety[safety]} {words}"
        for safety, words in (("safe", "with --fix"), ("unsafe", "with --fix --unsafe-fixes"))
        if by_safety[safety]
    ]
    sentence += f" Fixable: {', '.join(ways)}." if ways else ""
    silenced = sum(outcome.silenced for outcome in report.outcomes)
    sentence += f" Silenced: {counted(silenced, 'node')}." if silenced else ""
    failed = sum(bool(outcome.problems) for outcome in report.outcomes)
    return sentence + (f" {counted(failed, 'file')} failed." if failed else "")


def what_was_done(outcome: Outcome) -> Iterator[str]:
    if outcome.fixed:
        rules = ", ".join(f"{count} {rule}" for rule, count in sorted(outcome.fixed.items()))
        yield f"Fixed {outcome.path}: {rules}."
        if verification := outcome.verification:
            lead = (
                "Verified" if verification.outcome == "matched" else "Not verified, could not check"
            )
            yield f"{lead}: {verification.detail}."
    yield from (f"In {outcome.path}: {remark}." for remark in outcome.remarks)


def notices(report: Report) -> list[str]:
    unused = (
        f"unused silence in {where}: {what} matches nothing in the models checked"
        for where, what in report.unused_silences
    )
    return [*report.notices, *unused]


def in_full(finding: Finding) -> str:
    """For a format that shows nothing but a message."""
    names = ", ".join(finding.nodes[:3]) + (", ..." if finding.nodes[3:] else "")
    where = f"In {finding.path}" + (f", at {names}" if names else "")
    if finding.recorded and not finding.source:
        where += f", exported from {finding.recorded.path}:{finding.recorded.line}"
    return f"{finding.message}. {where}. Cost: {finding.cost}. Remedy: {finding.help}"
