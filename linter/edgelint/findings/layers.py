"""Names modules, with one name for the repeated layers of a model."""

from collections.abc import Iterable, Sequence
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
        alike: dict[object, list[str]] = {}
        for module in family:
            alike.setdefault(_likeness(by_module[module]) if len(family) > 1 else None, []).append(
                module
            )
        for modules in alike.values():
            if name := _common_name(modules, family):
                named[name] = [node for module in modules for node in by_module[module]]
            else:
                named |= {module: by_module[module] for module in modules}
    return named


def in_modules(modules: Sequence[str]) -> str:
    """Says where something is. The modules of an outermost `nn.Sequential` have only numbers."""
    noun = "module " * modules[0][0].isdigit()
    return f"in {noun}{modules[0]}" + " and elsewhere" * bool(modules[1:])


def _common_name(modules: list[str], family: list[str]) -> str | None:
    """None if it would also stand for another of the family, or begin with a star."""
    if not modules[1:]:
        return None
    columns = zip(*(module.split(".") for module in modules), strict=True)
    parts = [column[0] if len(set(column)) == 1 else "*" for column in columns]
    pairs = (zip(parts, module.split("."), strict=True) for module in family)
    matching = sum(all(part in ("*", own) for part, own in pair) for pair in pairs)
    return ".".join(parts) if parts[0] != "*" and matching == len(modules) else None


def _likeness(nodes: list[Node]) -> Any:
    stack = nodes[0].meta.get("nn_module_stack") or ""
    classes = tuple(entry.rpartition(",")[2] for entry in stack.split(";"))
    return classes, frozenset(
        (node.operator, *(value.type for value in node.outputs)) for node in nodes
    )
