"""A kernel's time: its work, at the rates that the runtime's tracer showed."""

import json
import os
from functools import cache
from typing import NamedTuple

from edgelint_passes.ir import Node, Op, Operator, Value
from edgelint_passes.ir.graph import FUSED
from edgelint_passes.lowering.release_table import FOLDER
from edgelint_passes.lowering.work import cpu, xnnpack
from edgelint_passes.lowering.work.units import Amounts, Chosen, Work, elements, kind_of_dtype

OTHERWISE = "otherwise"
_FREE = (Op.ELIDED_VIEW, Op.POINTING_VIEW, Op.JUMP, Op.LABEL, Op.MOVE, Op.DELEGATE)


class Speeds(NamedTuple):
    """Nanoseconds on one core. scripts/calibrate.py writes them."""

    call: float  # of a delegate, beside its operators
    operator: float  # of any kernel, beside its work
    rates: dict[str, Amounts]  # by kernel, for each unit of its work

    def time_of(self, work: Work) -> float:
        rates = self.rates[next((key for key in keys_of(work) if key in self.rates), OTHERWISE)]
        return self.operator + sum(n * rates.get(unit, 0) for unit, n in work.amounts.items())


def keys_of(work: Work) -> list[str]:
    """Where the rates for this work may be listed, from the most exact."""
    kernel, path, dtype = work.kernel, work.path, work.dtype
    parts = (kernel, path, dtype), (kernel, path), (kernel, dtype), (kernel,)
    return [", ".join(filter(None, key)) for key in parts]


@cache
def speeds_of(target: str) -> Speeds:
    with open(os.path.join(FOLDER, f"{target}-speeds.json"), encoding="utf-8") as file:
        return Speeds(**json.load(file))


def work_on_the_cpu(node: Node, at: Chosen = None) -> Work | None:
    is_a_view = node.op is Op.VIEW and not node.operator.full_name.endswith(".out")
    if node.op in _FREE or is_a_view or not node.outputs:
        return None
    return _completed(cpu.work_of(node, at), node)


def work_in_a_delegate(node: Node, at: Chosen = None) -> Work | None:
    is_done_ahead = node.op in (Op.DEQUANTIZE, Op.PERMUTE) and node.input.is_stored
    if is_done_ahead or node.raw is FUSED or not node.outputs:
        return None
    return _completed(xnnpack.work_of(node, at), node)


def _completed(work: Work, node: Node) -> Work:
    dtype = kind_of_dtype((node.inputs or node.outputs)[0]) if work.dtype is None else work.dtype
    return Work(work.amounts, work.path, work.kernel or name_of(node.operator), dtype)


def name_of(operator: Operator) -> str:
    """Its name in the tables. The operator table lacks a few of the runtime's kernels."""
    return operator.title if operator.name.startswith("?") else operator.name


def on_the_cpu(node: Node, at: Chosen = None) -> float:
    work = work_on_the_cpu(node, at)
    return speeds_of("portable").time_of(work) if work else 0


def in_a_delegate(node: Node, speeds: Speeds, at: Chosen = None) -> float:
    work = work_in_a_delegate(node, at)
    return speeds.time_of(work) if work else 0


def of_a_split(value: Value, speeds: Speeds) -> float:
    """One more delegate call. An image also leaves XNNPACK's layout, and enters it again."""
    transpose = Work({"element": elements(value)}, kernel="permute")
    return speeds.call + 2 * speeds.time_of(transpose) * (len(value.shape) == 4)
