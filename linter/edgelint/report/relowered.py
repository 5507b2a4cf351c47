"""What `--relower` did, in words and as a table. Callers escape them."""

import shlex
from collections.abc import Iterator

from edgelint.report.times import in_milliseconds
from edgelint.results import Relowered
from edgelint_passes.lowering.build_lines import title_of
from edgelint_passes.phrases import in_bytes

_MAX_KERNELS = 8


def title(path: str, done: Relowered) -> str:
    return f"Lowered {path} again, for {done.target}, with ExecuTorch {done.release}."


def rows(done: Relowered) -> list[list[str]]:
    table = [["", "before", "after", ""]]
    if done.milliseconds and done.speedup:
        size = f" for an input of {list(done.shape)}" if done.shape else ""
        ratio = f"{done.speedup:.3g}x as fast, measured on one core here{size}"
        table.append(["time", *map(in_milliseconds, done.milliseconds), ratio])
    table.append(["delegate calls", *(f"{count:,}" for count in done.delegate_calls), ""])
    table.append(["CPU operators", *(f"{count:,}" for count in done.cpu_operators), ""])
    table.append(["arena", *map(in_bytes, done.arena_bytes), ""])
    if any(done.workspace_bytes):
        table.append(["inside XNNPACK", *map(in_bytes, done.workspace_bytes), "estimated"])
    return [*table, ["size", *map(in_bytes, done.file_bytes), ""]]


def consequences(path: str, done: Relowered) -> Iterator[str]:
    detail = done.verification.detail
    yield f"{detail[0].upper()}{detail[1:]}."
    kernels = ", ".join(done.new_kernels[:_MAX_KERNELS])
    kernels += f" and {len(done.new_kernels) - _MAX_KERNELS} more" * bool(
        done.new_kernels[_MAX_KERNELS:]
    )
    if done.new_backends:
        backends, command = (
            map(title_of, done.new_backends),
            shlex.join(["edgelint", "needs", path]),
        )
        named = " and ".join(backends)
        yield f"Your app now has to link the {named} backend: `{command}` shows how."
    if kernels:
        yield f"If your app links only some kernels, it now also needs {kernels}."
    if not (done.new_backends or kernels):
        yield "Your app has nothing new to link."
