"""Writes computed-RELEASE.pt2 with the installed torch: python make_computed.py FOLDER"""

import sys

import torch
from torch import nn


class Computed(nn.Module):
    """Computed, tied and offset weights, a constant and a transposed sample."""

    def __init__(self):
        super().__init__()
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 4, 3))
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.register_buffer("mask", (torch.arange(48) % 3 > 0).float()[12:].view(6, 6))
        self.offset = torch.arange(6.0)

    def forward(self, x):
        y = self.second(self.conv(x.sigmoid()))
        return nn.functional.linear(y, self.first.weight * self.mask) + self.offset


if __name__ == "__main__":
    torch.manual_seed(0)
    program = torch.export.export(Computed().eval(), (torch.randn(8, 4).t(),))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    release = ".".join(torch.__version__.split(".")[:2])
    torch.export.save(program, f"{sys.argv[1]}/computed-{release}.pt2")
