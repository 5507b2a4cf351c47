"""The command line."""

import atexit
import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from edgelint import __version__
from edgelint.disk.paths import MODEL_SUFFIXES
from edgelint.errors import EdgelintError

_MODULE_OF = {
    "check": "check",
    "diff": "inspect",
    "needs": "needs",
    "recover": "recover",
    "rule": "inspect",
    "show": "inspect",
}


class _Commands(click.Group):
    """Makes `check` the default command, and prints an EdgelintError as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Imports the command on first use, since that loads the rules and the targets."""
        if cmd_name not in _MODULE_OF:
            return None
        module = importlib.import_module(f"edgelint.cli.{_MODULE_OF[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # pre-commit passes files with no `--` before them.
        end = args.index("--") if "--" in args else len(args)
        args = [f"./{arg}" if _is_dashed_model(arg) else arg for arg in args[:end]] + args[end:]
        is_named = args and args[0] in (*_MODULE_OF, "--help", "-h", "--version")
        return super().parse_args(ctx, args if is_named else ["check", *args])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EdgelintError as error:
            from edgelint.cli.streams import complain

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


def configure_streams() -> None:
    """Makes stdout and stderr escape the characters that they cannot encode."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main() -> None:
    configure_streams()
    gc.disable()
    status: list[int] = []
    atexit.register(_exit_at_once, status)  # the first to be registered runs last
    try:
        cli(prog_name="edgelint")
    except SystemExit as end:
        status += [end.code] if isinstance(end.code, int) else []
        raise


def _exit_at_once(status: list[int]) -> None:
    """Exits without interpreter shutdown, which would spend time freeing every graph."""
    for code in status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
