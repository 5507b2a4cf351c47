"""`edgelint recover`."""

import os
from contextlib import closing
from importlib.util import find_spec

import click

from edgelint.cli.streams import emit
from edgelint.disk import paths
from edgelint.disk.atomic_files import written_whole
from edgelint.disk.scratch import Scratch
from edgelint.errors import EdgelintError, ModelError, describe
from edgelint.formats.model_file import open_model
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.archive_writer import rewrite
from edgelint.formats.pt2.shared_members import without_copies
from edgelint.formats.pte.method_names import program_names
from edgelint.report.escapes import printable
from edgelint.worker.client import Worker
from edgelint.worker.protocol import NEEDS_TORCH, Origins
from edgelint_passes.ir import Model
from edgelint_passes.lowering.recovery import why_not_recoverable


@click.command()
@click.argument("path", metavar="MODEL.pte")
@click.option("-o", "--output-file", metavar="MODEL.pt2", required=True, help="Write it here.")
def recover(path: str, output_file: str) -> None:
    """Write the exported program that a .pte computes, to lower or quantize anew. Needs torch."""
    is_the_input = all(map(os.path.exists, (path, output_file))) and os.path.samefile(
        path, output_file
    )
    if is_the_input or os.path.realpath(output_file).lower().endswith((".pte", paths.DATA_SUFFIX)):
        raise EdgelintError(
            f"{output_file}: the program must not take the place of a .pte or a .ptd"
        )
    with Scratch() as scratch:
        try:
            model, origins = _recovered(path, str(scratch / "recovered.pt2"))
        except (ModelError, OSError, MemoryError) as error:
            raise EdgelintError(f"{path}: {describe(error)}") from None
        try:
            with open(scratch / "recovered.pt2", "rb") as file, written_whole(output_file) as out:
                rewrite(archive := Archive(file), without_copies(archive), out)
        except (ModelError, OSError) as error:
            raise EdgelintError(f"{output_file}: {describe(error)}") from None
    emit("".join(f"{printable(line)}\n" for line in _summary(path, output_file, model, origins)))


def _recovered(path: str, destination: str) -> tuple[Model, Origins]:
    with open_model(path) as (model, _):
        why = why_not_recoverable(model)
    if not why and not find_spec("torch"):
        raise ModelError(f"recovering it {NEEDS_TORCH}")
    try:
        if why:
            raise ModelError(why)
        with closing(Worker()) as worker:
            return model, worker.recover(path, destination)
    except ModelError as error:
        raise ModelError(f"it cannot be recovered: {error}") from None


def _summary(path: str, output: str, model: Model, origins: Origins) -> list[str]:
    lines, names = [f"Recovered {path} as {output}. Neither was run."], program_names(model)
    if len(names) > 1:
        listed = (new if new == old else f"{new} (was {old})" for old, new in names.items())
        lines.append(
            f"torch.export.pt2_archive's load_pt2 gives its programs: {', '.join(listed)}."
        )
    if any(value.is_shared for method in model.programs for value in method.state):
        lines.append("Its methods share state, so lower them with share_mutable_buffers=True.")
    if any(tensor.has_first_values for tensors in origins.values() for tensor in tensors):
        lines.append(
            "Its buffers have first values, so lower it with InitializedMutableBufferPass."
        )
    return lines
