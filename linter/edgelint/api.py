"""The Python API: `edgelint.check`."""

import os
import warnings
from collections.abc import Iterable

from edgelint.config.lookup import Configs
from edgelint.config.settings import layer_of
from edgelint.errors import EdgelintError
from edgelint.results import Finding
from edgelint.run import command

StrPath = str | os.PathLike[str]


def check(
    path: StrPath,
    *,
    target: str | Iterable[str] | None = None,
    select: Iterable[str] | None = None,
    extend_select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    config: StrPath | None = None,
    isolated: bool = False,
    baseline: StrPath | None = None,
    executorch: str | None = None,
    runtime: StrPath | Iterable[StrPath] | None = None,
    recipe: str | None = None,
    kernel_libraries: Iterable[str] | None = None,
    lower: bool | None = None,
    profile: bool | None = None,
    since: str | None = None,
    inputs: StrPath | None = None,
    will_quantize: bool | None = None,
) -> list[Finding]:
    """Returns the findings of `edgelint check PATH`, for a file or a folder. It writes to neither.

    Raises EdgelintError if a model or the configuration cannot be read, and ValueError for an
    unknown rule or target.
    """
    files = [runtime] if isinstance(runtime, str | os.PathLike) else runtime
    layer = layer_of(
        runtime=None if files is None else [os.fspath(file) for file in files],
        target=target,
        select=select,
        extend_select=extend_select,
        ignore=ignore,
        baseline=None if baseline is None else os.fspath(baseline),
        executorch=executorch,
        recipe=recipe,
        kernel_libraries=kernel_libraries,
        lower=lower,
        profile=profile,
        since=since,
        inputs=None if inputs is None else os.fspath(inputs),
        will_quantize=will_quantize,
        fix=False,
    )
    configs = Configs(layer, None if config is None else os.fspath(config), isolated)
    report = command.run([os.fspath(path)], configs, python_models=False)
    if report.problems:
        raise EdgelintError("\n".join(f"{where}: {message}" for where, message in report.problems))
    for notice in report.notices if report.outcomes else ():
        warnings.warn(notice, stacklevel=2)
    return report.findings
