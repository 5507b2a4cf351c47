"""`edgelint rule`, `edgelint show` and `edgelint diff`."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import click

from edgelint.cli import options
from edgelint.cli.streams import complain, deliver, emit, refuse_to_overwrite_a_model
from edgelint.config.lookup import Configs
from edgelint.config.settings import Settings, layer_of
from edgelint.disk import paths
from edgelint.disk.scratch import Scratch
from edgelint.errors import EdgelintError, ModelError, describe
from edgelint.formats.model_file import open_model
from edgelint.report import render
from edgelint.report.escapes import printable
from edgelint.results import Comparison, Outcome, Report
from edgelint_passes.engine.selection import UnknownNameError
from edgelint_passes.ir.text import graph_lines
from edgelint_passes.rules.catalogue import RULES


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (ModelError, OSError, MemoryError) as error:
        raise EdgelintError(f"{name}: {describe(error)}") from None


@click.command()
@click.argument("name", required=False)
def rule(name: str | None) -> None:
    """List the rules, or explain one."""
    from edgelint.report.manual import rule_list, rule_text

    if name is not None and name not in RULES:
        raise EdgelintError(str(UnknownNameError("rule", name, RULES)))
    emit(rule_list() if name is None else rule_text(RULES[name]))


@click.command()
@click.argument("path", metavar="MODEL")
@click.option("--by-module", is_flag=True, help="Name values after their modules, for `git diff`.")
def show(path: str, by_module: bool) -> None:
    """Print a model's summary and its graph as stable text."""
    from edgelint.report.summary import summary_lines

    with _naming(path), open_model(path) as (model, _):
        lines = [*summary_lines(model), "", *map(printable, graph_lines(model, by_module))]
    if by_module and model.weights_checksum is not None:
        lines.insert(1, f"weights' checksum: {model.weights_checksum:08x}")
    emit("".join(f"{line}\n" for line in lines))


@click.command()
@click.argument("old")
@click.argument("new")
@options.target
@options.executorch
@options.runtime
@options.recipe
@options.profile
@options.inputs
@options.config
@options.isolated
@options.output_format
@options.output_file
def diff(
    old: str,
    new: str,
    config: str | None,
    isolated: bool,
    output_format: str,
    output_file: str | None,
    **choices: Any,
) -> None:
    """Show what changed between two models, each a file or REV:PATH. It exits with 0 either way."""
    from edgelint.report.comparison import diff_lines
    from edgelint.run.comparison import compared
    from edgelint.run.runner import Runner

    if output_file:
        refuse_to_overwrite_a_model(output_file, (old, new))
    layer = layer_of(**choices, baseline="", wants_page=output_format == "html")
    layer = {**layer, "fix": False, "lower": False, "as-edge": False}
    with Scratch() as scratch, closing(Runner()) as runner:
        _, old_file = _file_of(old, scratch, "old")
        path, new_file = _file_of(new, scratch, "new")

        def lint(settings: Settings) -> Outcome:
            with _naming(new):
                return runner.check(path, new_file, settings)

        settings = Configs(layer, config, isolated).settings(path)
        with _naming(new):
            runner.use_inputs(new_file, settings)
        files, both = (old_file, new_file), (settings, settings)
        outcome = compared(path, files, Comparison(old, "changed", old), both, runner, lint)
    for notice in (*outcome.notices, *outcome.project_notices):
        complain("warning", notice)
    for problem in outcome.problems:
        raise EdgelintError(f"{new}: {problem}")
    text = "".join(f"{printable(line)}\n" for line in diff_lines(outcome) or ["No differences."])
    if output_format != "text":
        text = render(Report([outcome]), output_format)
    deliver(text, output_file)


def _file_of(named: str, scratch: Scratch, side: str) -> tuple[str, str]:
    """Returns the working-tree path of a FILE or REV:PATH, and a file with its contents."""
    from edgelint.project.history import Revision, extract, root_for

    name, is_in_git, path = named.partition(":")
    if os.path.lexists(named) or not is_in_git or os.path.splitdrive(named)[0]:
        return named, named
    revision = Revision(name or "HEAD", root_for(name or "HEAD", paths.git_root(os.getcwd()), "."))
    # As in Git, it is relative to the repository unless it starts with a dot.
    if not path.startswith(("./", "../")):
        path = paths.for_display(os.path.join(paths.git_root(os.getcwd()) or "", path))
    (scratch / side).mkdir()
    inside = revision.inside(path)
    blob, (folder, _, file) = revision.blob(inside), inside.rpartition("/")
    if blob is None:
        raise ModelError(f"{revision.name} has no {inside}")
    data = [] if file.lower().endswith(".pt2") else revision.files_in(folder, (paths.DATA_SUFFIX,))
    return path, extract(blob, file, data, scratch / side)
