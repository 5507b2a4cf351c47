"""Exports a user's model: python export_script.py MODULE FUNCTION DESTINATION aten|edge

It runs in the user's interpreter, where edgelint may not be installed, so it imports none of it.
On failure it writes one line to DESTINATION.error.
"""

import sys

if __name__ == "__main__" and sys.path and sys.path[0].endswith("pytorch"):
    del sys.path[0]  # this folder's modules must not shadow the user's

import importlib
import os
import traceback
from typing import Any

_EXPECTED = "an ExportedProgram, (module, args) or (module, args, kwargs)"


def load(module: str) -> Any:
    sys.path.insert(0, os.getcwd())
    if not module.endswith(".py"):
        return importlib.import_module(module)
    if not os.path.isfile(module):
        raise FileNotFoundError("no such file")
    folder, parts = os.path.dirname(module), [os.path.basename(module)[: -len(".py")]]
    sys.path.append(folder)
    # Import it as a part of its package, so that its relative imports work.
    while os.path.exists(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    sys.path.insert(0, folder)
    return importlib.import_module(".".join(parts))


def export(module: str, function: str, destination: str, dialect: str) -> None:
    import torch

    build = load(module)
    for attribute in function.split("."):
        build = getattr(build, attribute)
    program = build()
    is_a_tuple = isinstance(program, (tuple, list)) and len(program) in (2, 3)
    if is_a_tuple and isinstance(program[0], torch.nn.Module):
        model, args, *kwargs = program
        if isinstance(args, dict):
            args, kwargs = (), [args]
        args = (args,) if torch.is_tensor(args) else tuple(args)
        program = torch.export.export(model, args, *kwargs)
    if not isinstance(program, torch.export.ExportedProgram):
        raise TypeError(f"{function} returned {type(program).__name__}, and not {_EXPECTED}")
    program._example_inputs = None  # they may be of classes that cannot be saved
    if "EDGE" not in (dialect.upper(), program.dialect):
        torch.export.save(program, destination)
        return
    from executorch import exir

    if program.dialect != "EDGE":
        config = exir.EdgeCompileConfig(_check_ir_validity=False)
        program = exir.to_edge(program, compile_config=config).exported_program()
    exir.save(program, destination)


def is_user_code(file: str) -> bool:
    return file.startswith(os.getcwd()) and "-packages" not in file and file != __file__


def explain(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in ("torch", "executorch"):
        return "missing"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_user_code(frame.filename)]
    place = f" (at {os.path.relpath(own[-1].filename)}:{own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0][:300]}{place}"


if __name__ == "__main__":
    arguments, sys.argv[1:] = sys.argv[1:], []
    try:
        export(*arguments)
    except BaseException as failure:
        with open(f"{arguments[2]}.error", "w", encoding="utf-8", errors="replace") as file:
            file.write(explain(failure))
    os._exit(0)  # a thread that the user's code left running must not hold up the check
