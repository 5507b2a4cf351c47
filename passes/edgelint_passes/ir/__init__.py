"""The graph that readers produce and rules look at, with its types and operators."""

from edgelint_passes.ir.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    DType,
)
from edgelint_passes.ir.graph import Graph, Node, Role, Value
from edgelint_passes.ir.layouts import TensorType
from edgelint_passes.ir.model import Dialect, Medium, Model, Program, Quantization
from edgelint_passes.ir.op import CONVERSIONS, MOVES, RESHAPES, Op
from edgelint_passes.ir.operators import Operator
from edgelint_passes.ir.sizes import Size

__all__ = [
    "BFLOAT16",
    "BOOL",
    "CONVERSIONS",
    "FLOAT16",
    "FLOAT32",
    "FLOAT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "MOVES",
    "RESHAPES",
    "UINT8",
    "DType",
    "Dialect",
    "Graph",
    "Medium",
    "Model",
    "Node",
    "Op",
    "Operator",
    "Program",
    "Quantization",
    "Role",
    "Size",
    "TensorType",
    "Value",
]
