import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import DATA, ROOT, edgelint, git, tool


@pytest.fixture
def pre_commit(checkout, tmp_path_factory):
    git("init")
    revision, home = (
        git("rev-parse", "HEAD", cwd=checkout).strip(),
        tmp_path_factory.mktemp("cache"),
    )
    hooks = "".join(f"  - id: {name}\n" for name in ("edgelint", "edgelint-fix", "edgelint-python"))
    Path(".pre-commit-config.yaml").write_text(
        f"repos:\n- repo: {checkout}\n  rev: {revision}\n  hooks:\n{hooks}"
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(hook):
        git("add", ".")
        environment = os.environ | {"PRE_COMMIT_HOME": str(home), "PATH": path}
        return subprocess.run(
            [sys.executable, "-m", "pre_commit", "run", hook],
            env=environment,
            capture_output=True,
            text=True,
        )

    run.home = home
    return run


def test_the_hooks_fail_fix_and_then_pass(pre_commit, model, source):
    # The .pte has that pad inside a delegate, where no fix reaches it.
    Path("edgelint.toml").write_text('exclude = ["vendor"]\nignore = ["unfused-pad-maxpool"]')
    Path("vendor").mkdir()
    shutil.copyfile(model, "vendor/old.pt2")
    shutil.copyfile(DATA / "xnnpack-1.6.pte", "App.PTE")

    failed = pre_commit("edgelint")
    assert (failed.returncode, "models/net.py:11" in failed.stdout) == (1, True)
    assert "App.PTE on xnnpack (lowered)" in failed.stdout
    assert "files were modified" in pre_commit("edgelint-fix").stdout
    passed = pre_commit("edgelint")
    assert (passed.returncode, pre_commit("edgelint-fix").returncode) == (0, 0)
    assert "(predicted, ExecuTorch" in passed.stdout
    assert Path("vendor/old.pt2").read_bytes() == (DATA / "torch-2.13.pt2").read_bytes()

    (environment,) = pre_commit.home.glob("*/py_env-*")
    files = [path for path in environment.rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 60 * 10**6
    assert not list(environment.glob("lib/*/site-packages/torch"))


def test_the_python_hook_runs_in_the_users_environment(pre_commit):
    pytest.importorskip("torch")
    shutil.copyfile(ROOT / "examples/models.py", "models.py")
    Path("edgelint.toml").write_text('python-models = ["models.py:stem"]')
    failed = pre_commit("edgelint-python")
    assert (failed.returncode, "warning[noop-clone]" in failed.stdout) == (1, True)


def test_show_makes_git_diff_readable(model):
    tool("git")
    git("init")
    Path(".gitattributes").write_text("*.pt2 diff=edgelint\n")
    git("config", "diff.edgelint.textconv", f'"{sys.executable}" -m edgelint show --by-module')
    git("add", ".")
    edgelint("--fix", "--no-verify")
    assert "-  %clone: float32[1, 4, 6, 6] = aten.clone.default(%conv2d)" in git("diff")
