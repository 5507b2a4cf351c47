"""Files that the first release wrote. Its baselines and configuration are tested with their own."""

import json
import shutil

from helpers import DATA, FIX, members, report


def shape_of(data):
    """Every path of keys in some JSON, with the type of what is there."""
    if isinstance(data, dict):
        return {(key, *rest) for key, value in data.items() for rest in shape_of(value)}
    if isinstance(data, list):
        return {rest for item in data for rest in shape_of(item)}
    return set() if data is None else {(type(data).__name__,)}


def test_every_field_of_the_first_json_report_is_still_there():
    names = ("torch-2.13.pt2", "xnnpack-1.6.pte")
    new = report(*(shutil.copyfile(DATA / name, name) for name in names), "--target", "xnnpack")
    old = json.loads((DATA / "report-v1.json").read_text())
    assert len(shape_of(old)) > 15
    assert (old["version"], shape_of(old) - shape_of(new)) == (new["version"], set())


def test_recorded_scales_of_the_first_release_survive_another_fix():
    def record(path):
        return next(data for name, data in members(path).items() if name.endswith("-io.json"))

    path = shutil.copyfile(DATA / "io-v1.pt2", "model.pt2")
    assert json.loads(record(path))["programs"]["model"]["inputs"][0]["dtype"] == "int8"
    assert report(path, *FIX)["models"][0]["fixed"] == {"noop-clone": 1}
    assert record(path) == record(DATA / "io-v1.pt2")
