"""Writes an ETDump of some .pte files beside them. Needs ExecuTorch 1.6: python make_etdumps.py"""

import os
from pathlib import Path

import torch
from executorch.runtime import Runtime

INPUTS = {
    "xnnpack-1.6": [torch.ones(1, 3, 8, 8)],
    "attention-1.4": [torch.ones(1, 2, 4, 4), torch.ones(4, 4) > 0],
}

if __name__ == "__main__":
    for name, inputs in INPUTS.items():
        file = Path(__file__).with_name(f"{name}.pte")
        program = Runtime.get().load_program(file, enable_etdump=True)
        method = program.load_method("forward")
        for _ in range(3):
            method.execute(inputs)
        program.write_etdump_result_to_file(str(file.with_suffix(".etdump")), os.devnull)
