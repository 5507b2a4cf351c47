"""Score the forecast on a fresh draw: python scripts/judge_forecast.py SEED [--networks 20] ...

It draws calls from PyTorch's operator samples and small networks from common layers, and really
lowers each. The forecast was not written from these models, so they show how well it generalizes.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import releases
from edgelint.formats.model_file import open_model
from probes import networks, samples, scores
from probes.case import Case
from probes.notation import Seen
from probes.observations import Observer


def judge(kind: str, cases: list[Case], observer: Observer) -> bool:
    """Prints each miss and the scores. Returns whether no working model got an error."""
    observer.observe(cases)
    totals: dict[str, scores.Score] = defaultdict(scores.Score)
    for case in cases:
        for target, release, facts in observer.seen(case):
            figures = (facts.get("calls"), facts.get("arena"), Counter(facts.get("kernels", {})))
            seen = Seen(target, release, facts["outcome"], *figures)
            with open_model(str(observer.model_of(case))) as (model, _):
                forecast = scores.forecast_for(model.programs[0], seen)
                if missed := totals[f"{target} {release}"].add(forecast, seen):
                    print(f"{case.name} on {target} {release} {seen.outcome}, against {missed}")
    for where, score in sorted(totals.items()):
        print(f"{kind}, {where}: {score}")
    return all(
        score.held[scores.NO_ERROR] == score.tried[scores.NO_ERROR] for score in totals.values()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--operators", type=int, default=360, help="torch can export most of them")
    parser.add_argument("--networks", type=int, default=20)
    parser.add_argument(
        "--targets", default="xnnpack vulkan coreml vgf ethos-u85 ethos-u55 cortex-m"
    )
    parser.add_argument("--releases", nargs="+", default=releases.NAMES[-1:])
    parser.add_argument("--folder", type=Path, help="keeps the work, so that a run resumes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        observer = Observer(options.folder or Path(folder), options.releases)
        drawn = {
            "operator samples": samples.operator_samples(options.seed, options.operators),
            "networks": networks.drawn(options.seed, options.networks, options.targets),
        }
        verdicts = [judge(kind, list(cases), observer) for kind, cases in drawn.items()]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
