"""`edgelint check`."""

import os
from typing import Any

import click

from edgelint.cli import options
from edgelint.cli.streams import complain, deliver, emit, refuse_to_overwrite_a_model
from edgelint.config.lookup import Configs
from edgelint.config.settings import layer_of
from edgelint.findings import baseline
from edgelint.report import render
from edgelint.report.escapes import printable
from edgelint.report.fixes import what_was_done
from edgelint.report.sentences import notices
from edgelint.report.text import render_statistics
from edgelint.results import Report
from edgelint.run import command
from edgelint_passes.phrases import counted
from edgelint_passes.targets.costs import Severity


@click.command()
@click.argument("named", metavar="[PATH]...", nargs=-1)
@options.target
@options.executorch
@options.runtime
@options.recipe
@options.kernel_libraries
@click.option(
    "--lower/--no-lower", default=None, help="Really lower, load and run each model. Needs torch."
)
@options.profile
@click.option(
    "--profile-from", metavar="FILE", help="Take a .pte's times from an ETDump that a device wrote."
)
@options.inputs
@click.option(
    "--will-quantize/--no-will-quantize",
    default=None,
    help="The float model will go through its target's quantizer.",
)
@options.rules_option("--select", "Run only these. Each is a rule, a family or ALL.")
@options.rules_option("--extend-select", "Run these as well.")
@options.rules_option("--ignore", "Do not run these.")
@click.option("--fix/--no-fix", default=None, help="Apply the safe fixes to each .pt2 and .pte.")
@click.option(
    "--rounding-fixes/--no-rounding-fixes",
    default=None,
    help="Also apply the fixes that change inference only by rounding. They gain the most.",
)
@click.option("--unsafe-fixes/--no-unsafe-fixes", default=None, help="Apply every other fix too.")
@options.rules_option("--extend-safe-fixes", "Apply these rules' unsafe fixes too.")
@click.option(
    "--relower/--no-relower",
    default=None,
    help="With --fix, recover each .pte and lower it again, where that gains. Needs torch.",
)
@click.option("--diff", is_flag=True, help="Print what --fix would change, and write nothing.")
@click.option(
    "--verify/--no-verify",
    default=None,
    help="Require, or skip, running each model before and after its fix. "
    "By default that happens where torch is installed.",
)
@click.option(
    "--as-edge/--no-as-edge", default=None, help="Lint what to_edge would make. Needs torch."
)
@click.option(
    "--python-models/--no-python-models",
    default=None,
    help="Run, or skip, the Python models in the configuration. Without PATH, run only those.",
)
@click.option("--python", metavar="FILE", help="The interpreter that exports Python models.")
@click.option("--since", metavar="REF", help="Fail only on what got worse since this Git revision.")
@options.output_format
@options.output_file
@click.option(
    "--fail-on",
    type=click.Choice([severity.label for severity in Severity]),
    help="The least severity that gives exit code 1.  [default: warning]",
)
@click.option("-v", "--verbose", is_flag=True, help="Show the minor findings in full.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 whatever is found.")
@click.option("--statistics", is_flag=True, help="Print only the number of nodes for each rule.")
@options.config
@options.isolated
@click.option("--baseline", metavar="FILE", help="Leave out the findings listed in this file.")
@click.option("--write-baseline", metavar="FILE", help="Accept the findings by listing them here.")
@click.option("--hide-unused-silences", is_flag=True, help="For a run on only some of the models.")
@click.option(
    "--no-cache", is_flag=True, envvar="EDGELINT_NO_CACHE", help="Check every model anew."
)
@click.pass_context
def check(
    ctx: click.Context,
    /,
    named: tuple[str, ...],
    python_models: bool | None,
    python: str | None,
    output_format: str,
    output_file: str | None,
    exit_zero: bool,
    statistics: bool,
    verbose: bool,
    config: str | None,
    isolated: bool,
    write_baseline: str | None,
    hide_unused_silences: bool,
    no_cache: bool,
    **choices: Any,
) -> None:
    """Lint model files, folders of them, or FILE.py:FUNCTION. The default is the current folder.

    Exits with 1 if a finding at or above --fail-on remains, and with 2 if a file or a setting
    could not be used.
    """
    if config and isolated:
        raise click.UsageError("--config and --isolated contradict each other")
    if statistics and output_format != "text":
        raise click.UsageError("--statistics goes with the text format")
    if choices["profile_from"]:
        if len(named) != 1 or not os.path.isfile(named[0]):
            raise click.UsageError("--profile-from goes with one .pte, the one that the device ran")
        if choices["fix"] or choices["diff"] or choices["profile"]:
            raise click.UsageError("--profile-from goes with none of --fix, --diff and --profile")
        choices["fix"] = False
    for destination in filter(None, (output_file, write_baseline)):
        refuse_to_overwrite_a_model(destination, named)
    if write_baseline:
        choices["baseline"] = ""
    configs = Configs(layer_of(**choices, wants_page=output_format == "html"), config, isolated)
    report = command.run(
        named,
        configs,
        python_models=python_models,
        python=python,
        in_parallel=True,
        progress=True,
        cached=not no_cache,
    )
    report.is_verbose = verbose or choices["select"] is not None
    if choices["relower"] and (choices["diff"] or not configs.settings("model.pte").fix):
        report.notices.append("--relower takes effect only with --fix, and without --diff")
    if hide_unused_silences:
        report.unused_silences = []
    diff_lines = (line for outcome in report.outcomes for line in outcome.diff)
    diffs = "".join(f"{printable(line)}\n" for line in diff_lines)
    if output_format == "text" and choices["diff"]:
        deliver(diffs, output_file)
        report.notices += [] if diffs or report.problems else ["--fix would change nothing"]
    else:
        text = render_statistics(report) if statistics else render(report, output_format)
        deliver(text, output_file)
        emit(diffs, err=True)
    shows_fixes = output_format == "text" and not (output_file or choices["diff"])
    _print_diagnostics(report, shows_fixes)
    if write_baseline:
        count = baseline.write(write_baseline, report)
        emit(f"Wrote {counted(count, 'finding')} to {printable(write_baseline)}.\n", err=True)
    ctx.exit(0 if (exit_zero or write_baseline) and report.exit_code == 1 else report.exit_code)


def _print_diagnostics(report: Report, shows_fixes: bool) -> None:
    for outcome in () if shows_fixes else report.outcomes:
        emit("".join(f"{printable(line)}\n" for line in what_was_done(outcome)), err=True)
    for notice in notices(report):
        complain("warning", notice)
    for path, message in report.problems:
        complain("error", f"{path}: {message}")
