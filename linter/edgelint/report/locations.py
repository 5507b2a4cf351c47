"""Places as GitHub wants them: a file relative to the repository, and a line."""

import os

from edgelint.disk import paths
from edgelint.results import Finding


def in_repository(path: str) -> str:
    if ".py:" in path and not os.path.lexists(path):  # a Python model
        path = path.rpartition(":")[0]
    return paths.relative(path, paths.repository_of(path)) or paths.for_display(path)


def primary(finding: Finding) -> tuple[str, int]:
    """The line of Python where that is known, and otherwise the model."""
    if finding.source:
        return in_repository(finding.source.path), finding.source.line
    return in_repository(finding.path), 1
