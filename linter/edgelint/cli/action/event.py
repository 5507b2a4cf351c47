"""What started the workflow."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def event_of(environment: Mapping[str, str]) -> dict[str, Any]:
    path = environment.get("GITHUB_EVENT_PATH")
    return dict(json.loads(Path(path).read_bytes())) if path else {}
