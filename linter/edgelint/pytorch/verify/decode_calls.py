"""The calls of one decoding, for a decoder whose cache a fix has rewritten."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from edgelint.pytorch.verify.trials import dynamic_sizes, random_arguments
from edgelint_passes.ir import Node, Op, Program, Value, sizes

_PREFILL, _IN_A_ROW, _SPREAD = 16, 96, 64


def fused_attentions(program: Program) -> list[Node]:
    return [node for node in program.graph if node.operator.name == "sdpa_with_kv_cache"]


def decode_calls(program: Program, samples: Any) -> Iterator[list[Any]]:
    """Yields the arguments of a prefill, many decode steps, and jumps to the context's end."""
    attention = min(fused_attentions(program), key=lambda node: node.args["key_cache"].shape[1])
    context, atoms = attention.args["key_cache"].shape[1], dynamic_sizes(program)
    positions = _inputs_behind(attention.args["start_pos"])
    stored, generator = samples and pytree.tree_leaves(samples), torch.Generator().manual_seed(0)
    start, calls = 0, 0
    while True:
        wanted = 1 if calls else _PREFILL
        chosen = {atom.name: _nearest_allowed(atom, wanted) for atom in atoms}
        length = sizes.example(attention.input.shape[1], chosen)
        if start + length > context:
            return
        arguments = random_arguments(program, stored, chosen, generator)
        for place, (value, x) in enumerate(zip(program.user_inputs, arguments, strict=True)):
            if value in positions:
                arguments[place] = (start + torch.arange(x.numel())).to(x.dtype).view(x.shape)
            elif value and value.dtype.is_integer and x.numel():  # tokens, which have to differ
                arguments[place] = torch.randint_like(x, int(x.max()) + 1, generator=generator)
        yield arguments
        start, calls = start + length, calls + 1
        if positions and calls > _IN_A_ROW and start + length < context:
            start = min(start + context // _SPREAD, context - length)


def _nearest_allowed(atom: sizes.Atom, size: int) -> int:
    least = atom.least if atom.least > 2 else 0  # Dim.AUTO records 2, and people pass it 1
    return int(min(max(size, least), atom.bounds[1]))


def _inputs_behind(number: Value) -> set[Value]:
    ancestors = [number]
    for value in ancestors:
        node = value.producer
        if node and node.op is not Op.SYM_SIZE:
            ancestors += [operand for operand in node.inputs if operand not in ancestors]
    return {value for value in ancestors if value.producer is None and not value.is_stored}
