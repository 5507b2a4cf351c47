"""Names modules, with one name for the repeated layers of a model."""

from collections.abc import Iterable
from typing import Any

from edgelint_passes.ir import Node


def alike_modules(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    """The nodes by module, with `layers.*.mlp` for like layers. Those of no module are left out.

    Numbered modules are alike if they have one class, and these nodes of them the same operators
    and types. Those of an `nn.Sequential` often are not.
    """
    by_module: dict[str, list[Node]] = {}
    for node in nodes:
        by_module.setdefault(node.module, []).append(node)
    by_module.pop("", None)
    families: dict[tuple[str, ...], list[str]] = {}
    for module in by_module:
        key = tuple("*" if part.isdigit() else part for part in module.split("."))
        families.setdefault(key, []).append(module)
    named = {}
    for family in families.values():
        columns = zip(*(module.split(".") for module in family), strict=True)
        name = ".".join(column[0] if len(set(column)) == 1 else "*" for column in columns)
        is_repeated = family[1:] and len({_likeness(by_module[module]) for module in family}) == 1
        if is_repeated and not name.startswith("*"):
            named[name] = [node for module in family for node in by_module[module]]
        else:
            named |= {module: by_module[module] for module in family}
    return named


def _likeness(nodes: list[Node]) -> Any:
    stack = nodes[0].meta.get("nn_module_stack") or ""
    classes = tuple(entry.rpartition(",")[2] for entry in stack.split(";"))
    return classes, frozenset(
        (node.operator, *(value.type for value in node.outputs)) for node in nodes
    )
