"""What the methods of a .pte are called once they are programs of a .pt2."""

import re

from edgelint_passes.ir import Model, Program, Role

_OPENED_BY_LOAD = "model"  # the one program that `torch.export.load` gives


def program_names(model: Model) -> dict[str, str]:
    """By method. The main method gets the name that `torch.export.load` looks for."""
    names = {}
    for number, method in enumerate(model.programs):
        is_plain = re.fullmatch(r"\w[\w\-]{0,99}", method.name, re.ASCII)
        names[method.name] = method.name if is_plain else f"method {number}"
    working = [method.name for method in model.programs if not is_constant(method)]
    main = "forward" if "forward" in names else working[0] if len(working) == 1 else None
    if main and _OPENED_BY_LOAD not in names:
        names[main] = _OPENED_BY_LOAD
    return names


def is_constant(method: Program) -> bool:
    """Whether it is one of the `constant_methods`, which take nothing and have no state."""
    return method.is_getter and not any(value.role is Role.BUFFER for value in method.state)
