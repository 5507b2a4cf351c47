"""Standard output and standard error."""

import os
import sys

import click

from edgelint.disk import paths
from edgelint.disk.atomic_files import write_text
from edgelint.errors import EdgelintError, describe
from edgelint.report.escapes import printable


def emit(text: str, err: bool = False) -> None:
    """Prints text. A closed pipe, as after `| head`, does not change the exit code."""
    stream = sys.stderr if err else sys.stdout
    try:
        click.echo(text, nl=False, err=err, color=False if os.environ.get("NO_COLOR") else None)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError) and not err:
            raise EdgelintError(f"cannot write the report: {describe(error)}") from None


def complain(level: str, message: str) -> None:
    label = click.style(level, fg="red" if level == "error" else "yellow", bold=True)
    emit(f"{label}: {printable(message)}\n", err=True)


def refuse_to_overwrite_a_model(destination: str, named: tuple[str, ...]) -> None:
    real = os.path.realpath(destination)
    if real.lower().endswith(paths.MODEL_SUFFIXES) or real in map(os.path.realpath, named):
        raise EdgelintError(f"{destination}: a report must not take the place of a model")


def deliver(text: str, file: str | None) -> None:
    if file is None:
        emit(text)
    else:
        write_text(file, lambda: click.unstyle(text))
