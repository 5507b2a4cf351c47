"""The options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from edgelint.report import FORMATS
from edgelint_passes.engine import selection
from edgelint_passes.lowering.releases import RELEASES
from edgelint_passes.lowering.runtime import LIBRARIES, Recipe
from edgelint_passes.targets.catalogue import TARGETS

Command = TypeVar("Command", bound=Callable[..., Any])


def _checked_by(check: Callable[[str], object]) -> Callable[..., str | None]:
    def callback(ctx: click.Context, parameter: click.Parameter, given: str | None) -> str | None:
        try:
            if given is not None:
                check(given)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
        return given

    return callback


def _selectors(
    ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> list[str] | None:
    selectors = [selector for text in given for selector in text.replace(",", " ").split()]
    try:
        selection.expand(selectors)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return selectors if given else None


def rules_option(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, multiple=True, metavar="RULE[,RULE]", callback=_selectors, help=help)


def _targets(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> str | None:
    return _checked_by(selection.targets_named)(ctx, parameter, ",".join(given) if given else None)


target = click.option(
    "--target",
    metavar="TARGET",
    multiple=True,
    callback=_targets,
    help=f"Of {', '.join(TARGETS)}. It may repeat, and A+B is one lowering with both.",
)
config = click.option("--config", metavar="FILE", help="Use this configuration for every model.")
isolated = click.option("--isolated", is_flag=True, help="Use no configuration file.")
executorch = click.option(
    "--executorch",
    metavar="RELEASE",
    callback=_checked_by(selection.release_named),
    help=f"The release that will lower and run the model.  [default: {RELEASES[-1]}]",
)
runtime = click.option(
    "--runtime",
    metavar="FILE",
    multiple=True,
    callback=lambda ctx, parameter, given: list(given) or None,
    help="What the app links: its binary, selected_operators.yaml, Gradle file, Package.resolved "
    "or package.json. It may repeat.",
)
recipe = click.option(
    "--recipe",
    metavar="RECIPE",
    callback=_checked_by(selection.recipe_named),
    help=f"How it will be lowered: {', '.join(kind.value for kind in Recipe)}.  [default: default]",
)
kernel_libraries = click.option(
    "--kernel-libraries",
    metavar="NAME[,NAME]",
    callback=_checked_by(lambda names: selection.libraries_named(names.split(","))),
    help=f"What the app links, of {', '.join(LIBRARIES)}.  [default: all]",
)
profile = click.option(
    "--profile/--no-profile",
    default=None,
    help="Run each model, and measure where its time goes. Needs torch.",
)
inputs = click.option(
    "--inputs",
    metavar="FILE",
    help="Real inputs, as .npz or safetensors, for --lower, --profile and --fix.",
)
output_format = click.option("--output-format", type=click.Choice(FORMATS), default="text")
output_file = click.option("-o", "--output-file", metavar="FILE", help="Write the report here.")
