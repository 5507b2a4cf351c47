import shutil
import subprocess

import pytest

from helpers import ROOT, git


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """The working tree, as a repository that can be cloned."""
    folder = tmp_path_factory.mktemp("edgelint")
    listed = subprocess.run(
        ["git", "ls-files", "-co", "--exclude-standard"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    for name in listed.stdout.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    (
        git("init", cwd=folder),
        git("add", ".", cwd=folder),
        git("commit", "-m", "Snapshot", cwd=folder),
    )
    return folder
