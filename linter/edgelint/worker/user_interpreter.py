"""Has the user's own interpreter export a Python model."""

import os
import shutil
import subprocess
import sys

from edgelint.errors import ModelError
from edgelint.project.discovery import PythonModel
from edgelint.worker.protocol import NEEDS_TORCH, TIME_LIMIT_VARIABLE, time_limit


def export(model: PythonModel, destination: str, as_edge: bool, python: str | None) -> None:
    interpreter = shutil.which(python) if python else sys.executable
    if interpreter is None:
        raise ModelError(f"there is no interpreter {python}")
    script = os.path.join(os.path.dirname(__file__), os.pardir, "pytorch", "export_script.py")
    arguments = [script, model.module, model.function, destination, "edge" if as_edge else "aten"]
    command, quiet = [os.path.abspath(interpreter), "-B", *arguments], subprocess.DEVNULL
    variables = {name: text for name, text in os.environ.items() if name != "EDGELINT_GITHUB_TOKEN"}
    try:
        done = subprocess.run(
            command,
            env=variables,
            cwd=model.folder,
            timeout=time_limit(),
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
        )
    except subprocess.TimeoutExpired as error:
        advice = f"{TIME_LIMIT_VARIABLE} sets the limit"
        raise ModelError(f"export took more than {error.timeout:.0f} s; {advice}") from None
    if os.path.exists(f"{destination}.error"):
        with open(f"{destination}.error", encoding="utf-8") as file:
            cause = file.read()
        if cause == "missing":
            raise ModelError(f"a Python model {NEEDS_TORCH}")
        raise ModelError(f"export failed: {cause}")
    if done.returncode or not os.path.exists(destination):
        raise ModelError(f"export failed: the interpreter ended with status {done.returncode}")
