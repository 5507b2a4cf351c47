"""Writes attention-RELEASE.pte, for fuzzing the writer: python make_attention.py FOLDER"""

import sys
from importlib.metadata import version
from pathlib import Path

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner


class Attention(torch.nn.Module):
    """A guard, state, constant work, a branch and views."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 4, 2, 4))

    def forward(self, x, keep):
        y = (
            torch.nn.functional.scaled_dot_product_attention(x, x, x, keep)
            .transpose(1, 2)
            .contiguous()
            .double()
            .float()
        )
        self.total.add_(y + torch.arange(4).cumsum(0))
        return torch.cond(y.sum() > 0, torch.erf, torch.tan, (y.erf().reshape(8, 4).erf(),))


if __name__ == "__main__":
    program = torch.export.export(Attention(), (torch.ones(1, 2, 4, 4), torch.ones(4, 4) > 0))
    lowered = exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    release = ".".join(version("executorch").split(".")[:2])
    Path(sys.argv[1], f"attention-{release}.pte").write_bytes(lowered.to_executorch().buffer)
