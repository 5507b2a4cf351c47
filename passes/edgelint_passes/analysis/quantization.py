"""The arithmetic of per-tensor quantize and dequantize nodes."""

import math

from edgelint_passes.dtypes import FLOAT32
from edgelint_passes.graph import Node, Value
from edgelint_passes.model import Quantization


def parameters(node: Node | None) -> Quantization | None:
    """The parameters of a quantize or dequantize node, if they are sane literals for one tensor."""
    if node is None or node.op not in ("quantize", "dequantize"):
        return None
    scale = node.args.get("scale")
    integers = [node.args.get(name) for name in ("zero_point", "quant_min", "quant_max")]
    codes = node.output if node.op == "quantize" else node.input
    if not isinstance(scale, int | float) or not all(isinstance(n, int) for n in integers):
        return None
    # Beyond these, float32 cannot tell neighbouring codes apart.
    is_sane = 1e-30 < scale < 1e30 and codes.dtype.is_integer and codes.dtype.bits <= 16
    found = Quantization(float(scale), *integers, codes.dtype)  # type: ignore[call-arg, arg-type]
    return found if is_sane and abs(found.zero_point) <= 2**16 else None


def dequantized_by(value: Value) -> Node | None:
    """The per-tensor dequantize node that makes a value."""
    node = value.made_by("dequantize")
    return node if parameters(node) else None


def quantize(number: float, using: Quantization) -> int:
    scaled = FLOAT32.nearest(FLOAT32.nearest(number) * FLOAT32.nearest(1 / using.scale))
    code = round(scaled) + using.zero_point if math.isfinite(scaled) else scaled
    return int(min(max(code, using.quant_min), using.quant_max))


def dequantize(code: float, using: Quantization) -> float:
    return FLOAT32.nearest((code - using.zero_point) * FLOAT32.nearest(using.scale))
