"""`edgelint needs`."""

from typing import Any

import click
import msgspec

from edgelint.cli import options
from edgelint.cli.streams import complain, deliver, refuse_to_overwrite_a_model
from edgelint.config.lookup import Configs
from edgelint.config.settings import layer_of
from edgelint.errors import EdgelintError
from edgelint.report import needs as as_text
from edgelint.report.json import needs_entry
from edgelint.results import Outcome
from edgelint.run import command
from edgelint.runtimes import selective
from edgelint_passes.forecast.needs import Needs, together

_ONLY_READ: dict[str, Any] = dict.fromkeys(("fix", "lower", "profile", "as_edge"), False)
_ONLY_READ |= {"select": [], "runtime": [], "since": "", "baseline": ""}


@click.command()
@click.argument("named", metavar="MODEL...", nargs=-1, required=True)
@options.target
@options.executorch
@options.recipe
@click.option(
    "--output-format",
    type=click.Choice(("text", "json", "yaml")),
    default="text",
    help="yaml is the selected_operators.yaml of a selective build.",
)
@options.output_file
@options.config
@options.isolated
def needs(
    named: tuple[str, ...],
    output_format: str,
    output_file: str | None,
    config: str | None,
    isolated: bool,
    **choices: Any,
) -> None:
    """Print what an app has to link for these models, or folders of them, together."""
    if output_file:
        refuse_to_overwrite_a_model(output_file, named)
    configs = Configs(layer_of(**choices, **_ONLY_READ), config, isolated)
    report = command.run(named, configs, python_models=False)
    for path, message in report.problems:
        raise EdgelintError(f"{path}: {message}")
    if not report.outcomes:
        raise EdgelintError(report.notices[-1])
    found = together(entry for outcome in report.outcomes for entry in _needs_of(outcome))
    if output_format == "json":
        text = f"{msgspec.json.format(msgspec.json.encode(needs_entry(found))).decode()}\n"
    else:
        text = selective.write(found.kernels) if output_format == "yaml" else as_text.render(found)
    deliver(text, output_file)


def _needs_of(outcome: Outcome) -> list[Needs]:
    methods = [deployment.shown for deployment in outcome.deployments]
    for method in (method for method in methods if method.needs is None):
        why = "fails to lower" if method.unknown is None else "has no forecast"
        raise EdgelintError(
            f"{outcome.path}: on {method.target} it {why}; `edgelint check` says why"
        )
    if predicted := {method.target for method in methods if method.basis == "predicted"}:
        what = f"its needs are predicted for {' and '.join(sorted(predicted))}"
        complain("warning", f"{outcome.path}: {what}; its .pte gives the truth")
    return [method.needs for method in methods if method.needs]
