"""Exports cases, and has each release deploy them. What is done is kept, so a run can resume."""

import hashlib
import json
import logging
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import torch

import releases
from probes.case import Case
from probes.export import save
from probes.forks import TIMED_OUT, in_a_fork

_SCRIPTS = Path(__file__).parent.parent


class Observer:
    def __init__(self, folder: Path, wanted: Sequence[str] = releases.NAMES) -> None:
        self._folder, self._releases = folder.absolute(), wanted
        folder.mkdir(parents=True, exist_ok=True)

    def model_of(self, case: Case) -> Path:
        key = hashlib.sha256(f"{case.name} {case.targets}".encode()).hexdigest()[:16]
        return self._folder / f"{key}.pt2"

    def seen(self, case: Case) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """The result for each target and release, unless torch fails on it or it timed out."""
        for target in case.targets:
            for release in self._releases:
                record = self._record(case, target, release)
                facts = json.loads(record.read_text()) if record.exists() else {}
                yield from [(target, release, facts)] if "outcome" in facts else []

    def observe(self, cases: Sequence[Case]) -> None:
        self._export(cases)
        # Backends patch torch, so each gets processes of its own.
        batches: dict[tuple[str, str], list[Any]] = {}
        for release in self._releases:
            for case in (case for case in cases if self.model_of(case).exists()):
                for target in case.targets:
                    if not (record := self._record(case, target, release)).exists():
                        job = (str(self.model_of(case)), target, str(record))
                        batches.setdefault((release, _family(target)), []).append(job)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self._deploy, batches, batches.values()))
        for case in cases:
            self._report_timeouts(case)

    def _report_timeouts(self, case: Case) -> None:
        """Prints each one, and deletes its record so that the next run tries again."""
        for target, release in product(case.targets, self._releases):
            record = self._record(case, target, release)
            if record.exists() and (facts := json.loads(record.read_text())).get(TIMED_OUT):
                print(f"{case.name} on {target} {release} is left out: {facts['error']}")
                record.unlink()

    def _export(self, cases: Sequence[Case]) -> None:
        warnings.filterwarnings("ignore")
        logging.disable(logging.CRITICAL)
        torch.set_num_threads(1)
        torch.export.export(torch.nn.Tanh(), (torch.ones(2),))  # imports what the forks need
        for case in cases:
            path, tried = self.model_of(case), self.model_of(case).with_suffix(".tried")
            if not tried.exists():
                result = in_a_fork(lambda _: save(case, path))  # noqa: B023
                error = result.get("error", "")
                if TIMED_OUT not in result:  # or the next run tries again
                    tried.write_text(error)
                if error:
                    path.unlink(missing_ok=True)
                    print(f"torch cannot export {case.name}: {error[:100]}", flush=True)

    def _deploy(self, key: tuple[str, str], jobs: list[Any]) -> None:
        listed = self._folder / f"jobs-{'-'.join(key)}.json"
        listed.write_text(json.dumps(jobs))
        command = [sys.executable, "-m", "probes.deployment", str(listed)]
        environment = releases.environment_for(key[0])
        done = subprocess.run(
            command, cwd=_SCRIPTS, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-2000:])
        print(f"ExecuTorch {key[0]}: {len(jobs)} for {key[1]}", flush=True)

    def _record(self, case: Case, target: str, release: str) -> Path:
        return self.model_of(case).with_suffix(f".{target.replace('/', '-')}.{release}.json")


def _family(target: str) -> str:
    return "xnnpack" if target == "portable" else target.partition("/")[0].rstrip("0123456789")
