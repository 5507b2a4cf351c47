"""The GitHub Action's one run: annotations, a job summary, SARIF and outputs from one analysis.

Inputs arrive as EDGELINT_* variables. The exit code is an output, so that SARIF is uploaded first.
"""

import glob
import os
import shlex
import tempfile
from collections.abc import Mapping

from edgelint.cli import configure_streams
from edgelint.cli.action.base import fetched_base
from edgelint.cli.action.comment import keep_comment
from edgelint.cli.streams import emit
from edgelint.config.lookup import Configs
from edgelint.config.settings import layer_of
from edgelint.disk.replacing import write_text
from edgelint.errors import EdgelintError
from edgelint.report import render
from edgelint.report.escaping import printable
from edgelint.report.wording import notices, what_was_done
from edgelint.results import Outcome, Report
from edgelint.run import command
from edgelint_passes.targets.costs import Severity


def main() -> None:
    configure_streams()
    try:
        report = _run(os.environ)
    except (EdgelintError, ValueError) as error:
        report = Report([Outcome(os.environ.get("EDGELINT_CONFIG") or ".", Severity.WARNING)])
        report.outcomes[0].problems.append(str(error))
    emit(render(report, "github"))
    remarks = [
        *(line for each in report.outcomes for line in what_was_done(each)),
        *notices(report),
    ]
    emit("".join(f"edgelint: {printable(remark)}\n" for remark in remarks))
    # A folder of its own, since a job may use the action more than once.
    folder = tempfile.mkdtemp(prefix="edgelint-", dir=os.environ.get("RUNNER_TEMP"))
    sarif, page = os.path.join(folder, "edgelint.sarif"), os.path.join(folder, "edgelint.html")
    has_a_page = bool(os.environ.get("EDGELINT_HTML_ARTIFACT"))
    outputs = {
        "sarif-file": sarif,
        "html-file": page if has_a_page else "",
        "found": len(report.findings),
        "fixed": report.fixed_count,
        "exit-code": report.exit_code,
    }
    write_text(sarif, lambda: render(report, "sarif"))
    if has_a_page:
        write_text(page, lambda: render(report, "html"))
    if os.environ.get("EDGELINT_COMMENT", "").strip().lower() == "true":
        for trouble in keep_comment(report, os.environ):
            emit(f"::warning title=edgelint::{printable(trouble).replace('%', '%25')}\n")
    _append(os.environ.get("GITHUB_STEP_SUMMARY"), render(report, "markdown"))
    _append(
        os.environ.get("GITHUB_OUTPUT"),
        "".join(f"{name}={value}\n" for name, value in outputs.items()),
    )


def _run(environment: Mapping[str, str]) -> Report:
    def given(name: str) -> str | None:
        return environment.get(f"EDGELINT_{name}", "").strip() or None

    def flag(name: str) -> bool | None:
        value = given(name)
        if value and value.lower() not in ("true", "false"):
            raise ValueError(
                f"the input {name.lower().replace('_', '-')} takes true or false, and not '{value}'"
            )
        return value.lower() == "true" if value else None

    if given("FAIL_ON") not in (None, *(severity.label for severity in Severity)):
        raise ValueError("the input fail-on takes note, warning or error")
    flag("UPLOAD_SARIF")
    flag("COMMENT")
    # A pull request can edit the configuration, so it has no say in writing or running a model.
    layer = layer_of(
        target=given("TARGET"),
        baseline=given("BASELINE"),
        fail_on=given("FAIL_ON"),
        fix=bool(flag("FIX")),
        rounding_fixes=flag("ROUNDING_FIXES"),
        unsafe_fixes=flag("UNSAFE_FIXES"),
        verify=bool(flag("VERIFY")),
        lower=bool(flag("LOWER")),
        inputs=given("INPUTS"),
        will_quantize=flag("WILL_QUANTIZE"),
        as_edge=flag("AS_EDGE"),
        since=fetched_base(given("SINCE"), environment) or "",
        draws=bool(given("HTML_ARTIFACT")),
        executorch=given("EXECUTORCH"),
        recipe=given("RECIPE"),
        kernel_libraries=given("KERNEL_LIBRARIES"),
    )
    python = given("PYTHON")
    return command.run(
        _paths(given("PATHS") or "."),
        Configs(layer, given("CONFIG")),
        python_models=None if python else False,
        python=python,
        may_run_python=bool(python),
        in_parallel=True,
    )


def _paths(text: str) -> list[str]:
    """One a line. A line that names nothing is taken as several paths or globs."""
    found = []
    for line in filter(None, map(str.strip, text.splitlines())):
        try:
            words = [line] if os.path.lexists(line) else shlex.split(line.replace("\\", "/"))
        except ValueError:
            words = [line]
        for word in words:
            found += (
                [word]
                if os.path.lexists(word)
                else sorted(glob.glob(word, recursive=True)) or [word]
            )
    return found


def _append(path: str | None, text: str) -> None:
    if path:
        with open(path, "a", encoding="utf-8", newline="\n") as file:
            file.write(text)


if __name__ == "__main__":
    main()
