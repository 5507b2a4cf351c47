"""Prints what the action has to install for the models' settings, if any of them needs torch."""

import os
import re
from collections.abc import Mapping

from edgelint.cli.action.inputs import Inputs
from edgelint.errors import EdgelintError
from edgelint.project.discovery import Discovery
from edgelint_passes.lowering.releases import TORCH_FOR


def requirements(environment: Mapping[str, str]) -> list[str]:
    inputs = Inputs(environment)
    try:
        discovery = Discovery(inputs.configs())
        discovery.add(inputs.paths(), python_models=None if inputs.text("PYTHON") else False)
    except (EdgelintError, ValueError):
        return []  # the check says what is wrong
    every = (job.settings for job in discovery.jobs)
    due = [each for each in every if each.lower or each.as_edge or (each.fix and each.verify)]
    if not due:
        return []
    newest = max(due, key=lambda each: (bool(each.named_release), each.options.runtime.release))
    release = newest.options.runtime.release
    members = (member for each in due for target in each.targets for member in target.lowered_by)
    extras = ",".join(sorted({each.extra for each in members if each.extra}))
    return [
        _pinned(
            f"executorch[{extras}]" if extras else "executorch",
            newest.named_release,
            str(release),
        ),
        _pinned("torch", inputs.text("TORCH"), TORCH_FOR[release]),
        "safetensors",
    ]


def _pinned(package: str, named: str | None, otherwise: str) -> str:
    """Only digits get through, since a pull request can edit the configuration."""
    version = re.fullmatch(r"v?(\d+\.\d+)(\.\d+)?", (named or "").strip().lower())
    return (
        f"{package}=={version[1]}{version[2] or '.*'}" if version else f"{package}=={otherwise}.*"
    )


if __name__ == "__main__":
    for line in requirements(os.environ):
        print(line)
