"""The releases of ExecuTorch that edgelint knows. The later wheels run over the pinned torch."""

import os
import subprocess
import sys
from pathlib import Path

from edgelint_passes.lowering.releases import RELEASES

NAMES = [str(each) for each in RELEASES]
_FOLDER = Path(__file__).parent.parent / ".tools" / "executorch"


def environment_for(release: str) -> dict[str, str]:
    """For a process that imports this release, which is installed if need be."""
    if release == NAMES[0]:  # the pinned one
        return dict(os.environ)
    folder = _FOLDER / release
    if not (folder / "executorch").is_dir():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*install, folder, f"executorch=={release}.*"], check=True)
    return os.environ | {"PYTHONPATH": str(folder)}
