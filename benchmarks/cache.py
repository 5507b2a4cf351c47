"""A second check of 200 unchanged models: python benchmarks/cache.py MODEL"""

import os
import sys
import tempfile
from pathlib import Path

from processes import CACHED, measure

if __name__ == "__main__":
    model = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        os.environ["EDGELINT_CACHE_DIR"] = os.path.join(folder, "cache")
        copies = [Path(folder, f"{n}{model.suffix}") for n in range(200)]
        for copy in copies:
            os.link(model, copy)
        first, second = (measure([*CACHED, *copies]).seconds for _ in range(2))
    print(
        f"The first took {first:.2f} s, and the second {second:.2f} s: {second / first:.3f} of it"
    )
