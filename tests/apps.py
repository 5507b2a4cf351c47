"""Real apps, linked against the shared libraries in ExecuTorch's newest wheel."""

import subprocess
from functools import cache
from pathlib import Path

import releases
from helpers import DATA, tool

LIBRARIES = ("kernels_optimized", "kernels_quantized", "backend_xnnpack")


@cache
def wheel():
    folder = releases.environment_for(releases.NAMES[-1])["PYTHONPATH"].partition(":")[0]
    return Path(folder, "executorch")


def build_app(path, libraries=LIBRARIES, rpath=None):
    """The program of tests/data/loader.cpp."""
    include, lib = wheel() / "include", wheel() / "lib"
    headers = (include, include / "executorch/runtime/core/portable_type/c10")
    flags = ["-std=c++17", "-w", "-DC10_USING_CUSTOM_GENERATED_MACROS", "-DET_EVENT_TRACER_ENABLED"]
    linking = [f"-L{lib}", f"-Wl,-rpath,{rpath or lib},-rpath-link,{lib},--no-as-needed"]
    linking += ["-lexecutorch", *(f"-lexecutorch_{name}" for name in libraries)]
    sources = [*(f"-I{folder}" for folder in headers), DATA / "loader.cpp"]
    subprocess.run([tool("g++"), *flags, *sources, *linking, "-o", path], check=True)
    return Path(path).absolute()


def pool_after_loading(app, file):
    """The bytes that the method's pool holds, or None if the app does not load the file."""
    done = subprocess.run([app, file], capture_output=True, text=True)
    return None if done.returncode else int(done.stdout)
