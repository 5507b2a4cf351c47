"""The options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from edgelint_passes.engine import selection
from edgelint_passes.targets.catalogue import TARGETS

Command = TypeVar("Command", bound=Callable[..., Any])


def _target(ctx: click.Context, parameter: click.Parameter, given: str | None) -> str | None:
    try:
        return None if given is None else selection.target_named(given).name
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _selectors(
    ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> list[str] | None:
    selectors = [selector for each in given for selector in each.replace(",", " ").split()]
    try:
        selection.expand(selectors)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return selectors if given else None


def rules_option(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, multiple=True, metavar="RULE[,RULE]", callback=_selectors, help=help)


target = click.option(
    "--target", metavar="TARGET", callback=_target, help=f"One of {', '.join(TARGETS)}."
)
config = click.option("--config", metavar="FILE", help="Use this configuration for every model.")
isolated = click.option("--isolated", is_flag=True, help="Use no configuration file.")
