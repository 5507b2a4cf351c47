"""Write the example files: python examples/make_models.py"""

import re
from pathlib import Path

import models
import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

HERE = Path(__file__).parent


def export(build):
    torch.manual_seed(0)
    program = torch.export.export(*build())
    for node in program.graph.nodes:
        if trace := node.meta.get("stack_trace"):
            # A trace names folders of this machine, and edgelint needs only the end of each path.
            node.meta["stack_trace"] = re.sub(
                r'File "[^"]*/(site-packages|examples)/', r'File "/\1/', trace
            )
    return program


if __name__ == "__main__":
    torch.export.save(export(models.stem), HERE / "stem.pt2")
    torch.export.save(export(models.clean), HERE / "clean.pt2")
    lowered = exir.to_edge_transform_and_lower(
        export(models.stem), partitioner=[XnnpackPartitioner()]
    )
    (HERE / "stem-xnnpack.pte").write_bytes(lowered.to_executorch().buffer)
