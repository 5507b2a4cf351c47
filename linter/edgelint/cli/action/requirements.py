"""Prints what the action has to install for the models' settings, if any of them needs torch."""

import os
import re
from collections.abc import Mapping

from edgelint.cli.action.inputs import Inputs
from edgelint.errors import EdgelintError
from edgelint.project.discovery import Discovery
from edgelint_passes.lowering.releases import PYTHON_FOR, TORCH_FOR


def requirements(environment: Mapping[str, str]) -> list[str]:
    inputs = Inputs(environment)
    try:
        discovery = Discovery(inputs.configs())
        discovery.add(inputs.paths(), python_models=None if inputs.text("PYTHON") else False)
    except (EdgelintError, ValueError):
        return []  # the check says what is wrong
    every = (job.settings for job in discovery.jobs)
    due = [
        job
        for job in every
        if job.runs_it or job.as_edge or (job.fix and (job.verify or job.relower))
    ]
    if not due:
        return []
    newest = max(due, key=lambda job: (bool(job.named_release), job.options.runtime.release))
    release = newest.options.runtime.release
    members = (member for job in due for target in job.targets for member in target.lowered_by)
    extras = ",".join(sorted({member.extra for member in members if member.extra}))
    executorch = f"executorch[{extras}]" if extras else "executorch"
    torch = _requirement("torch", inputs.text("TORCH"), TORCH_FOR[release])
    named = None if newest.options.runtime.older_release else newest.named_release
    python = PYTHON_FOR[max(known for known in PYTHON_FOR if known <= release)]
    packages = [_requirement(executorch, named, str(release)), torch, "safetensors"]
    return [*packages, f"# python {python}"]  # action.sh reads that comment


def _requirement(package: str, named: str | None, otherwise: str) -> str:
    """A pip requirement. Only digits get through, as a pull request can edit the settings."""
    version = re.fullmatch(r"v?(\d+\.\d+)(\.\d+)?", (named or "").strip().lower())
    if version:
        return f"{package}=={version[1]}{version[2] or '.*'}"
    return f"{package}=={otherwise}.*"


if __name__ == "__main__":
    for line in requirements(os.environ):
        print(line)
