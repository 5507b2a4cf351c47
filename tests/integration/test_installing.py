import shutil
import subprocess
import sys

import pytest

from helpers import DATA, rules


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_checks_and_fixes(way, checkout, model, tmp_path_factory):
    def run(*command):
        return subprocess.run(command, capture_output=True, text=True)

    folder = tmp_path_factory.mktemp(way)
    package = f"git+{checkout.as_uri()}"
    if way == "wheel":
        assert run(sys.executable, "-m", "build", "--outdir", folder, checkout).returncode == 0
        (package,) = folder.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    python = folder / "env/bin/python"
    installed = run(sys.executable, "-m", "pip", "--python", python, "install", package)
    assert installed.returncode == 0, installed.stderr
    (site,) = folder.glob("env/lib/*/site-packages")
    assert (site / "edgelint/py.typed").exists()
    assert not any((site / name).exists() for name in ("linter", "passes", "torch", "numpy"))

    command = folder / "env/bin/edgelint"
    assert run(command, model, "--output-format", "sarif").returncode == 1
    assert "Not verified" in run(command, model, "--fix").stdout
    assert not rules(model)
    computed = shutil.copyfile(DATA / "computed-2.13.pt2", "computed.pt2")
    fixing = run(command, computed, "--fix", "--rounding-fixes", "--target", "xnnpack")
    assert "needs numpy: install edgelint[numpy]" in fixing.stdout
    page = run(command, computed, "--output-format", "html").stdout
    assert "dagre" in page
    assert "edgelint[torch]" in run(command, model, "--as-edge").stderr
    assert "edgelint[torch]" in run(python, "-c", "from edgelint.pytorch import lint").stderr
