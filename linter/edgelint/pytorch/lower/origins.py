"""Follows each node through lowering, by replacing its stack trace with a mark."""

import re
import traceback
from typing import Any

import torch

_MARK = re.compile(r"in edgelint_node_(\w+)")


def mark_nodes(program: Any) -> None:
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            if node.op == "call_function":
                mark = f'  File "model", line 1, in edgelint_node_{node.name}\n    pass\n'
                node.meta["stack_trace"] = mark


def origin_of(node: Any) -> str | None:
    """The name of the original node. For an input or a weight, that of its first user."""
    for candidate in (node, *node.users) if node.op == "placeholder" else (node,):
        if mark := _MARK.search(candidate.meta.get("stack_trace") or ""):
            return mark[1]
    return None


def origin_of_error(error: BaseException) -> str | None:
    """The node that the failing code was working on, which is usually in one of its variables."""
    if mark := _MARK.search(str(error)):
        return mark[1]
    cause = error.__cause__ or error.__context__
    if cause and (origin := origin_of_error(cause)):
        return origin
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        nodes = (local for local in frame.f_locals.values() if isinstance(local, torch.fx.Node))
        if origin := next(filter(None, map(origin_of, nodes)), None):
            return origin
    return None


def origins_by_operator(program: Any) -> dict[str, str]:
    """The first node that became each operator or delegate, by the name in ExecuTorch's logs."""
    origins: dict[str, str] = {}
    for node in program.graph.nodes:
        name = getattr(getattr(node.target, "_schema", None), "name", None)
        if name and (origin := origin_of(node)):
            origins.setdefault(name, origin)
    return origins


def origins_by_instruction(pte: Any) -> dict[int, list[str]]:
    """The original nodes of each instruction. Emitting sets a debug handle to that index."""
    origins, modules = {}, pte.exported_program().graph_module.modules()
    for module in (module for module in modules if isinstance(module, torch.fx.GraphModule)):
        for node in module.graph.nodes:
            sources = [node] if isinstance(node.target, torch._ops.OpOverload) else []
            if node.target is torch.ops.higher_order.executorch_call_delegate:
                sources = getattr(module, node.args[0].target).original_module.graph.nodes
            names = list(dict.fromkeys(filter(None, map(origin_of, sources))))
            if names and (index := node.meta.get("debug_handle")) is not None:
                origins[index] = names
    return origins
