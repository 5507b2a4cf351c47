"""The releases of ExecuTorch that edgelint knows. The later ones run with the pinned torch."""

import os
import subprocess
import sys
from pathlib import Path

from edgelint_passes.lowering.releases import RELEASES

NAMES = [str(release) for release in RELEASES]
_FOLDER = Path(__file__).parent.parent / ".tools" / "executorch"


def environment_for(release: str) -> dict[str, str]:
    """The environment variables under which Python imports this release. Installs it if need be."""
    if release == NAMES[0]:  # requirements-dev.txt pins the oldest
        return dict(os.environ)
    folder = _FOLDER / release
    if not (folder / "executorch").is_dir():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*install, folder, f"executorch=={release}.*"], check=True)
    paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
