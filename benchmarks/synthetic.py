"""Graphs of any size in torch's own format, written without torch."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

_TYPE = {
    "dtype": 7,
    "sizes": [{"as_int": 4}],
    "requires_grad": False,
    "device": {"type": "cpu", "index": None},
    "strides": [{"as_int": 1}],
    "storage_offset": {"as_int": 0},
    "layout": 7,
}


def _argument(argument: Any) -> dict[str, Any]:
    if isinstance(argument, str):
        return {"as_tensor": {"name": argument}}
    if isinstance(argument, list):
        return {"as_tensors": [{"name": name} for name in argument]}
    return argument if isinstance(argument, dict) else {"as_int": argument}


class Builder:
    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.types = {"x": _TYPE}

    def call(self, operator: str, result: dict[str, Any] | None = None, /, **arguments: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.types[name] = _TYPE | (result or {})
        inputs = [
            {"name": key, "arg": _argument(argument), "kind": 1}
            for key, argument in arguments.items()
        ]
        trace = f'File "/src/net.py", line {len(self.nodes) % 7 + 1}, in forward\n    y = step(y)'
        target, outputs = f"torch.ops.aten.{operator}", [_argument(name)]
        self.nodes.append(
            {
                "target": target,
                "inputs": inputs,
                "outputs": outputs,
                "metadata": {"stack_trace": trace},
                "name": name,
            }
        )
        return name

    def save(self, result: str, path: Path) -> Path:
        x, y = _argument("x"), _argument(result)
        graph = {"inputs": [x], "outputs": [y], "nodes": self.nodes, "tensor_values": self.types}
        signature = {
            "input_specs": [{"user_input": {"arg": x}}],
            "output_specs": [{"user_output": {"arg": y}}],
        }
        document = {
            "graph_module": {"graph": graph, "signature": signature},
            "range_constraints": {},
            "schema_version": {"major": 8, "minor": 20},
            "verifiers": ["TRAINING"],
        }
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model/archive_format", "pt2")
            archive.writestr("model/models/model.json", json.dumps(document))
        return path


def chain(builder: Builder, count: int) -> str:
    """Runs of copies, views and casts, each as long as a quarter of the graph."""
    y = builder.call("relu.default", self="x")
    for operator in ("clone.default", "alias.default"):
        for _ in range(count // 4):
            y = builder.call(operator, self=y)
    for _ in range(count // 8):
        y = builder.call("to.dtype", {"dtype": 8}, self=y, dtype={"as_scalar_type": 8})
        y = builder.call("to.dtype", self=y, dtype={"as_scalar_type": 7})
    for _ in range(count // 4):
        y = builder.call("relu.default", self=y)
    return builder.call("mul.Tensor", self=y, other=y)


def fan_out(builder: Builder, count: int) -> str:
    y = builder.call("relu.default", self="x")
    copies = [builder.call("clone.default", self=y) for _ in range(count)]
    return builder.call("cat.default", {"sizes": [{"as_int": 4 * count}]}, tensors=copies)


def writes(builder: Builder, count: int) -> str:
    """One tensor is written through ever more views, and copied between the writes."""
    y = total = builder.call("relu.default", self="x")
    for _ in range(count // 4):
        y = builder.call("add_.Tensor", self=builder.call("alias.default", self=y), other=1)
        total = builder.call("mul.Tensor", self=total, other=builder.call("clone.default", self=y))
    return total


SHAPES: dict[str, Callable[[Builder, int], str]] = {
    "chain": chain,
    "fan-out": fan_out,
    "writes": writes,
}


def write(shape: str, count: int, path: Path) -> Path:
    builder = Builder()
    return builder.save(SHAPES[shape](builder, count), path)
