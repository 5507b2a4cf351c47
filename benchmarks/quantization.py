"""Holds the scale rules against pretrained models: python benchmarks/quantization.py FOLDER

Each model is quantized in several ways and calibrated on real inputs. It prints the signal-to-noise
ratio on other real inputs, and the findings for the .pt2 and the .pte. The images are cut from
scikit-learn's two photographs, and the text is this repository's manual. Needs `transformers`,
`scikit-learn` and `pillow`.
"""

import argparse
import logging
import re
import subprocess
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from executorch.runtime import Runtime
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images
from torchao import quantization
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from edgelint import api
from processes import EDGELINT

Examples = list[tuple[Any, ...]]
_MINILM, _COUNT, _TOKENS = "sentence-transformers/all-MiniLM-L6-v2", 12, 64
_CONFIGS = {
    "static": {"is_per_channel": True},
    "per-tensor": {"is_per_channel": False},
    "dynamic": {"is_per_channel": True, "is_dynamic": True},
}


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Any) -> Any:
        return self.model(*inputs)[0]


def resnet18() -> Any:
    """timm's weights, in transformers' model."""
    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    model = hf.ResNetForImageClassification(hf.ResNetConfig(layer_type="basic", **sizes))
    state = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    names = {
        r"resnet.embedder.embedder": "1",
        r"resnet.encoder.stages.(\d).layers.(\d)": lambda n: f"layer{int(n[1]) + 1}.{n[2]}",
        r"layer\.(\d)": lambda n: str(int(n[1]) + 1),
        r"(\d).convolution": r"conv\1",
        r"(\d).normalization": r"bn\1",
        "shortcut.convolution": "downsample.0",
        "shortcut.normalization": "downsample.1",
        "classifier.1": "fc",
    }

    def in_timm(name: str) -> str:
        for old, new in names.items():
            name = re.sub(old, new, name)  # type: ignore[call-overload]
        return name

    model.load_state_dict({name: state[in_timm(name)] for name in model.state_dict()})
    return FirstOutput(model)


def images() -> Examples:
    mean, spread = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    photographs = [(torch.tensor(n) / 255 - mean) / spread for n in load_sample_images().images]
    crops = (photographs[n % 2][n * 16 :, n * 32 :][:224, :224] for n in range(_COUNT))
    return [(crop.permute(2, 0, 1)[None].contiguous(),) for crop in crops]


def sentences() -> Examples:
    manual = (Path(__file__).parent.parent / "docs/safety.md").read_text()
    found = re.findall(r"[A-Z][a-z ,\n]{80,}\.", manual)[:_COUNT]
    tokens = hf.AutoTokenizer.from_pretrained(_MINILM)(
        found, padding="max_length", max_length=_TOKENS, truncation=True, return_tensors="pt"
    )
    return list(zip(tokens.input_ids.split(1), tokens.attention_mask.split(1), strict=True))


MODELS: dict[str, Callable[[], tuple[Any, Examples]]] = {
    "resnet18": lambda: (resnet18(), images()),
    "minilm": lambda: (FirstOutput(hf.AutoModel.from_pretrained(_MINILM)), sentences()),
    "dinov2": lambda: (
        FirstOutput(hf.AutoModel.from_pretrained("facebook/dinov2-small")),
        images(),
    ),
}


def quantized(model: Any, examples: Examples, way: str, path: Path) -> Any:
    if way == "4-bit":
        group = quantization.PerGroup(32)
        config = quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, group)
        quantization.quantize_(model, config)
        return torch.export.export(model, examples[0])
    torch.export.save(torch.export.export(model, examples[0]), path)
    fix_options = ["--fix", "--no-verify", "--will-quantize", "--select", "quantizer-failure"]
    subprocess.run([*EDGELINT, path, *fix_options], capture_output=True)
    config = xnnpack.get_symmetric_quantization_config(**_CONFIGS[way])
    prepared = prepare_pt2e(
        torch.export.load(path).module(), xnnpack.XNNPACKQuantizer().set_global(config)
    )
    for example in examples[:-4]:
        prepared(*example)
    return torch.export.export(convert_pt2e(prepared), examples[0])


def measure(name: str, way: str, folder: Path) -> None:
    model, examples = MODELS[name]()
    path, held_out = folder / f"{name}-{way}.pt2", examples[-4:]
    expected = torch.cat([model.eval()(*example) for example in held_out])
    program = quantized(model, examples, way, path)
    module = program.module()
    in_torch = torch.cat([module(*example) for example in held_out])
    torch.export.save(program, path)
    np.savez(
        folder / f"{name}.npz",
        *(torch.cat(batches).numpy() for batches in zip(*held_out, strict=True)),
    )
    lowered = exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    path.with_suffix(".pte").write_bytes(lowered.to_executorch().buffer)
    found = (
        api.check(file, target="xnnpack", select=["quantization"], ignore=["float-io"])
        for file in (path, path.with_suffix(".pte"))
    )
    cells = (", ".join(sorted({finding.rule for finding in own})) or "None" for own in found)
    loaded = Runtime.get().load_program(path.with_suffix(".pte"))
    method = loaded.load_method("forward")
    on_xnnpack = torch.cat([method.execute(list(example))[0].clone() for example in held_out])
    decibels = (
        20 * torch.log10(expected.norm() / (x - expected).norm()) for x in (on_xnnpack, in_torch)
    )
    figures = " | ".join(f"{figure:.1f} dB" for figure in decibels)
    print(f"| {name} | {way} | {figures} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    parser.add_argument("--ways", nargs="+", default=[*_CONFIGS, "4-bit"])
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    import executorch.kernels.quantized  # noqa: F401  (after the runtime, which it links to)

    warnings.filterwarnings("ignore")
    logging.disable(logging.WARNING)
    print("| Model | Quantized | On XNNPACK | In torch | In the .pt2 | In the .pte |")
    print("|---" * 6 + "|")
    with torch.no_grad():
        for name, way in product(options.models, options.ways):
            measure(name, way, options.folder)


if __name__ == "__main__":
    main()
