"""`edgelint rule`, `edgelint show` and `edgelint diff`."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from edgelint.checks.checking import Check, Project
from edgelint.cli import options
from edgelint.cli.streams import emit
from edgelint.config.lookup import Configs
from edgelint.config.settings import layer_of
from edgelint.errors import EdgelintError, ModelError, describe
from edgelint.formats.opening import open_model
from edgelint.report.escaping import printable
from edgelint_passes.engine.selection import UnknownNameError
from edgelint_passes.ir.model import Model
from edgelint_passes.ir.text import graph_lines
from edgelint_passes.rules.catalogue import RULES


@contextmanager
def _opened(path: str) -> Iterator[Model]:
    try:
        with open_model(path) as file:
            yield file.model
    except (ModelError, OSError, MemoryError) as error:
        raise EdgelintError(f"{path}: {describe(error)}") from None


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

    with _opened(path) as model:
        lines = [*summary_lines(model), "", *map(printable, graph_lines(model, by_module))]
    if by_module and model.weights_checksum is not None:
        lines.insert(1, f"weights' checksum: {model.weights_checksum:08x}")
    emit("".join(f"{line}\n" for line in lines))


@click.command()
@click.argument("old")
@click.argument("new")
@options.target
@options.config
@options.isolated
def diff(old: str, new: str, target: str | None, config: str | None, isolated: bool) -> None:
    """Show what changed between two models: operators, inputs and outputs, sizes and findings."""
    from edgelint.report.summary import difference_lines

    settings = Configs(layer_of(target=target, baseline=""), config, isolated).settings(new)
    models, findings, project = [], [], Project()
    for path in (old, new):
        with _opened(path) as model:
            outcome = Check(new, model, settings, project).run()
            if outcome.problems:
                raise ModelError(outcome.problems[0])
        models.append(model)
        findings.append(outcome.findings)
    lines = difference_lines(models[0], models[1], findings[0], findings[1])
    emit("".join(f"{line}\n" for line in lines or ["No differences."]))
