"""Fit the cost model to the runtime's tracer: python scripts/calibrate.py FOLDER

Each kernel is lowered and traced at several sizes and dtypes, into FOLDER, where what is there
already is kept. The rates go to passes/edgelint_passes/lowering/tables/*-speeds.json.
It takes a quarter of an hour, and needs a quiet machine.
"""

import glob
import json
import logging
import os
import statistics
import subprocess
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import nnls

import releases
from calibration import cpu_samples, xnnpack_samples
from calibration.sample import TINY, Sample, SideBySide
from edgelint.formats.etdump import profile_of, read_dump
from edgelint.formats.model_file import open_model
from edgelint_passes.forecast.profile import Instruction, paired
from edgelint_passes.ir import Node
from edgelint_passes.lowering import cost_model
from edgelint_passes.lowering.release_table import FOLDER
from edgelint_passes.lowering.work.units import Amounts, Work
from probes.forks import in_a_fork

SAMPLES = {"portable": cpu_samples.samples, "xnnpack": xnnpack_samples.samples}
_PASSES, _RUNS = 4, 5  # the least time counts, and a busy host stays so for seconds
_LEAST_NANOSECONDS = 2000  # shorter times count less, as XNNPACK's come in microseconds
_COLD_START = "start"  # fitted and dropped: it counts only beside far larger kernels
Observation = tuple[Amounts, float]


def _quantized(module: Any, inputs: tuple[Any, ...], kind: str) -> Any:
    import torch
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao import quantization
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    if kind == "4-bit":
        groups = quantization.PerGroup(32)
        config = quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, groups)
        quantization.quantize_(module, config)
        return module
    config = xnnpack.get_symmetric_quantization_config(True, is_dynamic=kind == "dynamic")
    quantizer = xnnpack.XNNPACKQuantizer().set_global(config)
    prepared = prepare_pt2e(torch.export.export(module, inputs).module(), quantizer)
    prepared(*inputs)
    return convert_pt2e(prepared)


def _lowered(module: Any, inputs: tuple[Any, ...], target: str) -> bytes:
    import torch
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    program = torch.export.export(module, inputs)
    if target == "xnnpack":
        config = exir.EdgeCompileConfig(_check_ir_validity=False)
        edge = exir.to_edge_transform_and_lower(program, None, [XnnpackPartitioner()], None, config)
    else:  # some kernels are only called where their operator is not decomposed
        listed = Path(FOLDER, "kernels.txt").read_text().splitlines()[1:]
        names = (json.loads(line.rpartition("\t")[2]).get("of", "").split(".") for line in listed)
        kept = [getattr(getattr(torch.ops.aten, n[1]), n[2]) for n in names if n[0] == "aten"]
        config = exir.EdgeCompileConfig(_check_ir_validity=False, preserve_ops=kept)
        edge = exir.to_edge(program, compile_config=config)
    return bytes(edge.to_executorch().buffer)


def trace(sample: Sample, target: str, file: Path, dump: Path) -> None:
    import torch
    from executorch.runtime import Runtime

    torch.manual_seed(0)
    calls = list(sample.calls())
    module, inputs = SideBySide(calls).eval(), tuple(list(own) for _, own in calls)
    if not file.exists():
        module = _quantized(module, inputs, sample.quantization) if sample.quantization else module
        file.write_bytes(_lowered(module, inputs, target))
    program = Runtime.get().load_program(file, enable_etdump=True, debug_buffer_size=0)
    method = program.load_method("forward")
    for _ in range(_RUNS):
        method.execute([x for own in inputs for x in own])
    program.write_etdump_result_to_file(str(dump), os.devnull)


def trace_all(folder: Path, passes: Sequence[int] = range(_PASSES)) -> None:
    import torch
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
    from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool

    import executorch.kernels.quantized  # noqa: F401  # isort: skip  (after the runtime)

    warnings.filterwarnings("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    _unsafe_reset_threadpool(1)
    for number, (target, samples) in product(passes, SAMPLES.items()):
        (folder / target).mkdir(parents=True, exist_ok=True)
        _lowered(torch.nn.ReLU(), (torch.ones(1),), target)  # so that no fork imports anything
        for sample in samples():
            file = folder / target / f"{sample.name}.pte"
            if not (dump := file.with_suffix(f".{number}.etdump")).exists():
                facts = in_a_fork(lambda _: trace(sample, target, file, dump))  # noqa: B023
                if not dump.exists():
                    print(f"left out {sample.name}: {facts}"[:300], flush=True)


def traced(files: Iterable[Path]) -> Iterator[tuple[Node, Instruction]]:
    for file in sorted(files):
        dumps = file.parent.glob(f"{glob.escape(file.stem)}.*.etdump")
        calls = [call for dump in dumps for call in read_dump(str(dump)).calls]
        with open_model(str(file)) as (model, _):
            nodes = {node.name: node for node in model.programs[0].graph}
            ran = profile_of(calls, model.programs[0], min).instructions if calls else ()
            yield from ((nodes[instruction.nodes[0]], instruction) for instruction in ran)


def observed(folder: Path) -> Iterator[tuple[str, Work, float]]:
    """Yields each kernel's target, work and time."""
    for node, instruction in traced(folder.glob("*/*.pte")):
        if work := cost_model.work_on_the_cpu(node):
            yield "portable", work, instruction.nanoseconds
        inside = ((inner, cost_model.work_in_a_delegate(inner)) for inner in node.delegated or ())
        works = {inner: work for inner, work in inside if work}
        groups = paired(instruction.operators, list(works))
        yield from (("xnnpack", works[own[0]], time) for time, own in groups if not own[1:])


def overheads(folder: Path, target: str) -> tuple[float, float]:
    """What a delegate call and an operator take beside their work, where the caches are warm."""
    ran = list(traced((folder / target).glob(f"{TINY}*.pte")))
    if target == "portable":
        return 0, round(statistics.median(instruction.nanoseconds for _, instruction in ran))
    calls = [(len(step.operators), step.nanoseconds) for node, step in ran if node.delegated]
    operator, call = statistics.linear_regression(*zip(*calls, strict=True))
    return round(max(call, 0)), round(operator)


def fitted(observations: Sequence[Observation]) -> Amounts:
    """The rates, none of them negative, with the least relative error."""
    units = [_COLD_START, *dict.fromkeys(unit for amounts, _ in observations for unit in amounts)]
    counts = np.array([[1, *(own.get(unit, 0) for unit in units[1:])] for own, _ in observations])
    times, scales = np.array([time for _, time in observations]), counts.max(0) + 1e-9
    weights = 1 / (times + _LEAST_NANOSECONDS)
    for _ in range(3):  # by the measured time alone, too low an estimate would always cost less
        rates = nnls(counts / scales * weights[:, None], times * weights)[0] / scales
        weights = 1 / (np.sqrt(times * (counts @ rates)) + _LEAST_NANOSECONDS)
    return {unit: float(f"{rate:.3g}") for unit, rate in zip(units, rates, strict=True) if rate}


def write_rates(folder: Path, target: str, by_kernel: dict[str, list[Observation]]) -> None:
    rates = {kernel: fitted(own) for kernel, own in by_kernel.items()}
    for own in rates.values():
        own.pop(_COLD_START, None)
    for kernel in sorted(rates, key=len):  # one that was measured on some paths only
        rates.setdefault(kernel.partition(",")[0], rates[kernel])
    if target == "portable":
        rates |= {
            name: rates[other] for name, other in cpu_samples.ALIKE.items() if name not in rates
        }
    plain = (own["element"] for own in rates.values() if own.keys() == {"element"})
    rates[cost_model.OTHERWISE] = {"element": statistics.median_low(plain)}
    lines = (f"{json.dumps(kernel)}: {json.dumps(rates[kernel])}" for kernel in sorted(rates))
    call, operator = overheads(folder, target)
    text = f'{{"call": {call}, "operator": {operator}, "rates": {{\n' + ",\n".join(lines)
    Path(FOLDER, f"{target}-speeds.json").write_text(text + "\n}}\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if sys.argv[2:] == ["--trace"]:
        trace_all(folder)
        sys.exit()
    with_the_tracer = releases.environment_for(releases.NAMES[-1])
    subprocess.run([sys.executable, __file__, folder, "--trace"], env=with_the_tracer, check=True)
    found: dict[str, dict[str, list[Observation]]] = {name: defaultdict(list) for name in SAMPLES}
    for target, work, time in observed(folder):
        found[target][cost_model.keys_of(work)[0]].append((work.amounts, time))
    for target, by_kernel in found.items():
        write_rates(folder, target, by_kernel)
