"""The GitHub Action's one run: annotations, a job summary, SARIF and outputs from one analysis.

The exit code is an output, so that SARIF is uploaded first.
"""

import os
import tempfile
from urllib.parse import urlsplit

from edgelint.cli import configure_streams
from edgelint.cli.action.base import Bases, trust_the_checkout
from edgelint.cli.action.comment import keep_comment
from edgelint.cli.action.inputs import Inputs
from edgelint.cli.streams import emit
from edgelint.disk.atomic_files import write_text
from edgelint.errors import EdgelintError
from edgelint.report import render
from edgelint.report.escapes import printable
from edgelint.report.fixes import what_was_done
from edgelint.report.sentences import notices
from edgelint.results import Outcome, Report
from edgelint.run import command
from edgelint_passes.targets.costs import Severity

_NO_ARTIFACTS = (
    "html-artifact does not work on GitHub Enterprise Server; upload the output html-file "
    "yourself, with actions/upload-artifact@v3"
)


def main() -> None:
    configure_streams()
    bases = Bases(os.environ)
    try:
        report = _run(Inputs(os.environ), bases)
    except (EdgelintError, ValueError) as error:
        report = Report([Outcome(os.environ.get("EDGELINT_CONFIG") or ".", Severity.WARNING)])
        report.outcomes[0].problems.append(str(error))
    emit(render(report, "github"))
    has_a_page = bool(os.environ.get("EDGELINT_HTML_ARTIFACT"))
    is_refused = has_a_page and _is_an_enterprise_server()
    warnings = [*bases.warnings, *[_NO_ARTIFACTS] * is_refused]
    for warning in warnings:
        _warn(warning)
    done = [line for outcome in report.outcomes for line in what_was_done(outcome)]
    emit("".join(f"edgelint: {printable(line)}\n" for line in done + notices(report)))
    # A folder of its own, since a job may use the action more than once.
    folder = tempfile.mkdtemp(prefix="edgelint-", dir=os.environ.get("RUNNER_TEMP"))
    sarif, page = os.path.join(folder, "edgelint.sarif"), os.path.join(folder, "edgelint.html")
    report.notices += warnings
    outputs = {
        "sarif-file": sarif,
        "html-file": page if has_a_page else "",
        "keeps-the-page": str(has_a_page and not is_refused).lower(),
        "found": len(report.findings),
        "fixed": report.fixed_count,
        "exit-code": report.exit_code,
    }
    write_text(sarif, lambda: render(report, "sarif"))
    if has_a_page:
        write_text(page, lambda: render(report, "html"))
    if os.environ.get("EDGELINT_COMMENT", "").strip().lower() == "true":
        for trouble in keep_comment(report, os.environ):
            _warn(trouble)
    _append(os.environ.get("GITHUB_STEP_SUMMARY"), render(report, "markdown"))
    assignments = "".join(f"{name}={value}\n" for name, value in outputs.items())
    _append(os.environ.get("GITHUB_OUTPUT"), assignments)


def _run(inputs: Inputs, bases: Bases) -> Report:
    python = inputs.text("PYTHON")
    if inputs.text("SINCE"):
        trust_the_checkout()
    return command.run(
        inputs.paths(),
        inputs.configs(),
        python_models=None if python else False,
        python=python,
        may_run_python=bool(python),
        in_parallel=True,
        fetch_base=bases.fetch,
    )


def _is_an_enterprise_server() -> bool:
    """Uses the same test as actions/upload-artifact, which refuses to run on such a server."""
    host = urlsplit(os.environ.get("GITHUB_SERVER_URL", "")).hostname or "github.com"
    return host != "github.com" and not host.endswith((".ghe.com", ".localhost"))


def _warn(text: str) -> None:
    emit(f"::warning title=edgelint::{printable(text).replace('%', '%25')}\n")


def _append(path: str | None, text: str) -> None:
    if path:
        with open(path, "a", encoding="utf-8", newline="\n") as file:
            file.write(text)


if __name__ == "__main__":
    main()
