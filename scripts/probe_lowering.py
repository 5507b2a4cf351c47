"""Write tests/observations: python scripts/probe_lowering.py

It lowers the cases of scripts/probes with each release of ExecuTorch, and runs them where it can.
The work is kept in .tools/probes, so a run resumes. Delete that folder after changing a case.
"""

from pathlib import Path

from edgelint.formats.model_file import open_model
from probes import device_cases, kernel_cases, notation, samples, xnnpack_cases
from probes.case import Case
from probes.observations import Observer

ROOT = Path(__file__).parent.parent


def write(topic: str, cases: list[Case], observer: Observer) -> None:
    observer.observe(cases)
    entries = ["# Written by scripts/probe_lowering.py. scripts/probes/notation.py explains it."]
    for case in cases:
        if seen := list(observer.seen(case)):
            with open_model(str(observer.model_of(case))) as (model, _):
                entries.append("\n".join(notation.lines_for(case.name, model, seen)))
    path = ROOT / "tests" / "observations" / f"{topic}.txt"
    path.write_text("\n\n".join(entries) + "\n", newline="\n")


if __name__ == "__main__":
    observer = Observer(ROOT / ".tools" / "probes")
    write("kernels", kernel_cases.CASES, observer)
    write("xnnpack", xnnpack_cases.CASES, observer)
    write("devices", device_cases.CASES, observer)
    write("samples", list(samples.operator_samples(seed=0, count=240)), observer)
