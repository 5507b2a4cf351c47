"""Hold a forecast against real lowering: python scripts/judge_targets.py TARGET FOLDER...

Each folder holds ATen files. For a target that has only integers they are first quantized by its
own quantizer. What really happened is kept in FOLDER/TARGET/, so a second run is quick.
"""

import json
import sys
import tempfile
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from edgelint.child.client import Worker
from edgelint.child.journal import Journal
from edgelint.child.protocol import installed_release
from edgelint.config.lookup import Configs
from edgelint.config.settings import layer_of
from edgelint.errors import ModelError
from edgelint.formats.opening import open_model
from edgelint.run import command
from edgelint_passes.engine.selection import target_named


def quantize(model: Path, target: str, destination: Path) -> None:
    import torch

    from edgelint.pytorch.lower.backends import quantized

    program = torch.export.load(model)
    inputs = program.example_inputs[0]
    if target == "cortex-m":
        inputs = [x.to(memory_format=torch.channels_last) if x.dim() == 4 else x for x in inputs]
    torch.export.save(quantized(program, target, inputs), destination)


def really(model: Path, target: str, kept: Path, worker: Worker) -> dict[str, Any]:
    """Empty if it cannot even be tried."""
    if target_named(target).is_integer_only:
        with suppress(Exception):
            quantize(model, target, kept / model.name)
        model = kept / model.name
    with suppress(ModelError), tempfile.TemporaryDirectory() as folder:
        attempt, calls = worker.deploy(str(model), "model", target, folder), None
        if attempt.outcome.value in ("runs", "lowers"):
            with open_model(Journal(folder).pte) as (lowered, _):
                calls = len(lowered.programs[0].delegate_calls)
        return {"path": str(model), "calls": calls, "message": attempt.message}
    return {}


def main(target: str, *folders: str) -> None:
    configs = Configs(layer_of(target=target, executorch=installed_release()), isolated=True)
    marks = defaultdict(list)
    with closing(Worker()) as worker:
        for model in (each for folder in folders for each in sorted(Path(folder).glob("*.pt2"))):
            record = model.parent / target / f"{model.stem}.json"
            if not record.exists():
                record.parent.mkdir(exist_ok=True)
                record.write_text(json.dumps(really(model, target, record.parent, worker)))
            if not (truth := json.loads(record.read_text())):
                continue
            (outcome,) = command.run([truth["path"]], configs).outcomes
            errors = [each.message for each in outcome.findings if each.severity == "error"]
            errors += outcome.problems
            calls = outcome.deployments[0].delegate_calls if outcome.deployments else None
            held = {"failures caught": bool(errors)}
            if truth["calls"] is not None:
                held = {"no false error": not errors, "calls exact": calls == truth["calls"]}
            for name, holds in held.items():
                marks[name].append(holds)
                if not holds:
                    detail = errors or truth["message"] or f"{calls}, and really {truth['calls']}"
                    print(f"{model.name}, against '{name}': {detail}", flush=True)
    print("; ".join(f"{name} {sum(each)}/{len(each)}" for name, each in sorted(marks.items())))


if __name__ == "__main__":
    main(*sys.argv[1:])
