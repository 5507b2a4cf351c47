"""The command line."""

import gc
import os
from typing import Any

import click

from edgelint import __version__
from edgelint.cli.check import check
from edgelint.cli.inspect import diff, rule, show
from edgelint.cli.streams import complain, configure_streams
from edgelint.disk.paths import MODEL_SUFFIXES
from edgelint.errors import EdgelintError


class _Commands(click.Group):
    """`check` is the default, and a known failure is one line."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # pre-commit passes files with no `--` before them.
        end = args.index("--") if "--" in args else len(args)
        args = [f"./{each}" if _is_dashed_model(each) else each for each in args[:end]] + args[end:]
        is_named = args and args[0] in (*self.commands, "--help", "-h", "--version")
        return super().parse_args(ctx, args if is_named else ["check", *args])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EdgelintError as error:
            complain("error", str(error))
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(130)


def _is_dashed_model(argument: str) -> bool:
    is_model = argument.lower().endswith(MODEL_SUFFIXES)
    return argument.startswith("-") and is_model and os.path.lexists(argument)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="edgelint %(version)s")
def cli() -> None:
    """Lint exported PyTorch and ExecuTorch models.

    `edgelint PATH...` is short for `edgelint check PATH...`.
    """


for command in (check, rule, show, diff):
    cli.add_command(command)


def main() -> None:
    configure_streams()
    gc.disable()
    try:
        cli(prog_name="edgelint")
    finally:
        gc.freeze()  # spares the interpreter a last collection of every graph
