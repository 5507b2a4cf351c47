"""What a fix did, in words and as a table. Callers escape them."""

from collections.abc import Iterator

from edgelint.report import times
from edgelint.report.sentences import outcome_in_words
from edgelint.results import Deployment, Outcome
from edgelint_passes.phrases import in_bytes

Table = list[list[str]]  # each row has a name, two figures and a comment
_VERDICTS = dict.fromkeys(("matched", "close"), "Verified")
_VERDICTS |= {"replayed": "Not verified", "changed": "Compared"}


def title(outcome: Outcome) -> Iterator[str]:
    if outcome.fixed:
        rules = ", ".join(f"{count} {rule}" for rule, count in sorted(outcome.fixed.items()))
        yield f"Fixed {outcome.path}: {rules}."


def tables(outcome: Outcome) -> Iterator[Table]:
    """The figures before and after, for each program and target of which any are known."""
    for old, new in zip(() if outcome.relowered else outcome.before, outcome.after, strict=False):
        before, after = old.nearest or old, new.nearest or new
        subject = f"{before.program} " if outcome.has_several_programs else ""
        basis = ", predicted" if after.basis == "predicted" else ""
        if not (before.outcome == after.outcome == "unknown" and before.delegate_calls is None):
            yield [
                [f"{subject}on {after.target}{basis}", "before", "after", ""],
                *_rows(before, after),
            ]


def _rows(before: Deployment, after: Deployment) -> Iterator[list[str]]:
    both = before, after
    if {before.outcome, after.outcome} - {"runs", "lowers"} or after.delegate_calls is None:
        yield ["outcome", *map(outcome_in_words, both), ""]
    if gain := times.compared(before, after):
        basis = "measured" if after.is_measured else "estimated"
        spans = (times.in_milliseconds(side.milliseconds or 0) for side in both)
        yield ["time", *spans, f"{gain}, {basis}" if gain == times.THE_SAME else gain]
    figures = {
        "delegate calls": [n.delegate_calls for n in both],
        "CPU operators": [
            n.delegate_calls if n.delegate_calls is None else sum(n.cpu_operators.values())
            for n in both
        ],
        "arena": [n.arena_bytes for n in both],
        "inside XNNPACK": [n.delegate_workspace_bytes for n in both],
        "size": [n.file_bytes for n in both],
    }
    for name, pair in figures.items():
        words = "{:,}".format if name in ("delegate calls", "CPU operators") else in_bytes
        is_notable = name != "inside XNNPACK" or pair[0] != pair[1]
        if pair != [None, None] and is_notable:
            cells = ("-" if figure is None else words(figure) for figure in pair)
            yield [name, *cells, "estimated" * (name == "inside XNNPACK")]


def in_one_sentence(table: Table) -> str:
    (subject, *_), *rows = table
    changes = (
        f"{name} {old} to {new}" + f" ({comment})" * bool(comment)
        for name, old, new, comment in rows
    )
    return f"Before and after{f', {subject}' * bool(subject)}: {'; '.join(changes)}."


def verdict_and_notices(outcome: Outcome) -> Iterator[str]:
    if outcome.fixed and (verification := outcome.verification):
        lead = _VERDICTS.get(verification.outcome, "Not verified, could not check")
        yield f"{lead}: {verification.detail}."
    yield from (f"In {outcome.path}: {notice}." for notice in outcome.notices)


def what_was_done(outcome: Outcome) -> Iterator[str]:
    """All of it as sentences, for a format that has no table."""
    if done := outcome.relowered:
        from edgelint.report import relowered

        yield relowered.title(outcome.path, done)
        yield in_one_sentence(relowered.rows(done))
        yield from relowered.consequences(outcome.path, done)
    yield from (*title(outcome), *map(in_one_sentence, tables(outcome)))
    yield from verdict_and_notices(outcome)
