import importlib.util
import io
import json
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from edgelint.formats.model_file import open_model
from edgelint.pytorch.verify.trials import trials
from edgelint.run.runner import Runner
from edgelint_passes.editing.edits import bypass
from edgelint_passes.editing.fix import Fix
from edgelint_passes.engine import walk as engine
from edgelint_passes.ir import Op
from edgelint_passes.rules.catalogue import RULES
from exports import FORMS, Function, dequantize, dynamic, noise, quantize, saved
from helpers import (
    DATA,
    assert_one_line_error,
    edgelint,
    edit,
    graph_of,
    members,
    report,
    rules,
    write_zip,
)

ROWS = noise(3, 4)
VERIFY = ("--fix", "--verify")
pytestmark = pytest.mark.usefixtures("shared_worker")


def verification(*arguments):
    return report(*arguments)["models"][0]["verification"]


@pytest.mark.parametrize(
    "name", ["torch-2.6", "torch-2.8", "torch-2.15", "two-programs", "edge-1.4", "edge-1.6"]
)
def test_the_fixes_of_every_container_match(name):
    path = shutil.copyfile(DATA / f"{name}.pt2", "model.pt2")
    assert "Verified: the results matched exactly" in edgelint(path, "--fix").out
    assert rules(path) == ({"delegate-split"} if "edge" in name else set())  # a decomposed pool


def busy(module, ids, x, scale):
    module.count.add_(1)
    x.mul_(scale)
    y = module.table(ids).clone() + x + module.count + torch.tensor([1.0, 2, 3, 4]) + torch.rand(4)
    return (
        torch.cond(y.sum() > 0, lambda z: z.sin().clone().cos(), torch.cos, (y,)),
        x.shape[0],
        None,
    )


@pytest.mark.parametrize("form", FORMS)
def test_state_indices_branches_and_other_sizes_are_all_tried(form):
    model = Function(busy, table=torch.nn.Embedding(5, 4), count=torch.zeros(4))
    rows = {0: Dim("rows", max=9)}
    path = saved(model, torch.tensor([1, 4, 2]), ROWS, 2, form=form, **dynamic(rows, rows, None))
    count = 10 if form == "edge" else 11  # exir.save records a least size of 2, and not of 0
    found = verification(path, *VERIFY)
    assert (found["outcome"], found["outputs_compared"]) == ("matched", 3)
    assert found["detail"].startswith(
        f"the results matched exactly on {count} inputs in PyTorch (3 of 3 outputs compared); "
    )


@pytest.mark.parametrize("form", ["core", "edge"])
def test_a_size_that_depends_on_data_is_checked(form):
    def model(x, n):
        torch._check(n.item() > 0)
        return x.clone().sum() + torch.ones(n.item())

    assert (
        verification(saved(model, ROWS, torch.tensor(3), form=form), *VERIFY)["outcome"]
        == "matched"
    )


def break_rule(monkeypatch, op):
    """Makes noop-alias take any `op` for a no-op."""
    rule = RULES["noop-alias"]
    monkeypatch.setattr(rule, "roots", (Op(op),))
    monkeypatch.setattr(engine, "is_allowed", lambda *arguments: True)
    monkeypatch.setattr(
        rule, "check", lambda node, graph: rule.match(node, "", Fix.safe(bypass(node)))
    )


def remembers(module, x):
    old = module.count.clone()
    module.count.copy_(x.abs())
    return old * 0 + x


WRONG = {
    "stored sample": ("sin", lambda x: x.clone().sin() * 2, {}),
    "random inputs: output 0": ("relu", lambda x: x.clone().relu() * 2, {}),
    "large inputs": ("clamp", lambda x: x.clone().clamp(-999, 999) * 2, {}),
    "with s": (
        "triu",
        lambda x: x.clone().triu(-2).sum(0),
        dynamic({0: Dim("rows", max=9)}),
    ),
    "= 1": (
        "squeeze",
        lambda x: x.clone().squeeze(0).sin(),
        dynamic({0: Dim("rows", min=1, max=9)}),
    ),
    "= 40": ("triu", lambda x: x.clone().triu(-38).sum(0), dynamic({0: Dim("rows", max=40)})),
    "shares memory": ("clone", lambda x: x.clone(), {}),
    "another layout": ("clone", lambda x: x.t().contiguous() * 2, {}),
    "state count": ("abs", Function(remembers, count=ROWS * 0), {}),
}


@pytest.mark.parametrize("how", WRONG)
def test_a_wrong_rule_is_caught_and_named(how, monkeypatch):
    op, model, options = WRONG[how]
    path = saved(model, ROWS.abs(), **options)
    before = path.read_bytes()
    break_rule(monkeypatch, op)
    run = edgelint(path, "--fix", "--ignore", "noop-clone" if op == "clone" else "casts")
    assert_one_line_error(run, path, "the fix of noop-alias differed on", how)
    assert path.read_bytes() == before


def test_an_unsafe_fix_reports_the_largest_difference():
    path = saved(lambda x: (x.clone().long() * 1_000_000_000).float(), ROWS * 3)
    duplicate = shutil.copyfile(path, "twin.pt2")
    found = verification(path, *VERIFY, "--unsafe-fixes", "--target", "qnn")
    assert found["outcome"] == "changed"
    largest = re.search(r"for int64-cast the largest difference .* was (\S+) \(", found["detail"])
    assert float(largest[1]) > 2**31
    assert "it was not lowered for qnn" in found["detail"]
    assert "Verified" not in edgelint(duplicate, *VERIFY, "--unsafe-fixes", "--target", "qnn").out


@pytest.mark.parametrize(("error", "is_close"), [(1e-6, True), (1e-2, False)])
def test_a_rounding_fix_is_held_to_a_tolerance(monkeypatch, error, is_close):
    def check(node, graph):
        return RULES["identity-arithmetic"].match(node, "near enough", Fix.rounding(bypass(node)))

    monkeypatch.setattr(RULES["identity-arithmetic"], "check", check)
    path = saved(lambda x: (x.sin() * (1 + error)).neg(), ROWS)
    before, run = path.read_bytes(), edgelint(path, *VERIFY, "--rounding-fixes")
    assert ("within rounding" in run.out, "match" in run.out) == (is_close, False)
    assert (path.read_bytes() == before, run.code == 2) == (not is_close, not is_close)


def test_a_rounding_fix_may_not_lose_a_finite_result(monkeypatch):
    def check(node, graph):
        return RULES["noop-alias"].match(node, "near enough", Fix.rounding(bypass(node)))

    break_rule(monkeypatch, "clamp")
    monkeypatch.setattr(RULES["noop-alias"], "check", check)
    path = saved(lambda x: (x * 8).clamp(max=80).exp(), ROWS)
    run = edgelint(path, *VERIFY, "--rounding-fixes")
    assert_one_line_error(run, "is off by inf")


@pytest.mark.parametrize(("least", "tried"), [(0, {0, 1, 2}), (1, {1, 2}), (3, set())])
def test_only_sizes_that_the_export_allows_are_tried(least, tried):
    path = saved(torch.sin, noise(5, 4), **dynamic({0: Dim("rows", min=least, max=9)}))
    with open_model(str(path)) as (model, _):
        assert {len(x) for _, (x,) in trials(model.programs[0], None)} & {0, 1, 2} == tried


def test_float_io_is_compared_through_its_scales():
    path = saved(lambda x: dequantize(quantize(dequantize(quantize(x)).sin(), 0.01), 0.01), ROWS)
    assert verification(path, *VERIFY, "--unsafe-fixes")["outcome"] == "matched"


def test_without_torch_float_io_leaves_the_file_alone(monkeypatch):
    path = saved(lambda x: quantize(x).clone() + 1, ROWS)
    before = path.read_bytes()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert_one_line_error(
        edgelint(path, "--fix", "--unsafe-fixes"), "sample inputs", "edgelint[torch]"
    )
    assert path.read_bytes() == before


def test_a_custom_operator_cannot_be_checked(model):
    edit(
        model,
        lambda parsed: graph_of(parsed)["nodes"][0].update(target="torch.ops.mine.conv.default"),
    )
    before = model.read_bytes()
    assert_one_line_error(
        edgelint(model, *VERIFY), "could not check", "mine.conv.default, a custom operator"
    )
    assert model.read_bytes() == before
    assert verification(model, "--fix")["outcome"] == "unchecked"
    assert model.read_bytes() != before


def test_another_release_is_named_when_it_does_not_load(model):
    edit(model, lambda parsed: parsed.update(torch_version="2.99.0", verifiers=["FUTURE"]))
    assert "it is from torch 2.99" in verification(model, "--fix")["detail"]


@pytest.mark.slow
def test_several_files_share_a_worker_and_a_time_limit_ends_it(model, monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(a) or popen(*a, **k))
    Runner._worker.close()
    with monkeypatch.context() as patch:
        patch.setenv("EDGELINT_TIME_LIMIT", "0.05")
        assert_one_line_error(edgelint(model, *VERIFY), "took more than 0.05 s")
    marker = Path("marker").absolute()
    Path("torch.py").write_text(f"open({str(marker)!r}, 'w')")
    monkeypatch.syspath_prepend("")  # as `python -m edgelint` has it
    models = report(model, shutil.copyfile(model, "twin.pt2"), *VERIFY)["models"]
    assert [checked["verification"]["outcome"] for checked in models] == ["matched"] * 2
    assert (len(started), marker.exists()) == (2, False)


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (self.marker, "w")


def pickled(member):
    def plant(path, marker):
        contents, saved_payload = members(path), io.BytesIO()
        torch.save({"weight": Payload(marker)}, saved_payload)
        contents[next(name for name in contents if member in name)] = saved_payload.getvalue()
        for name in (name for name in contents if name.endswith("weights_config.json")):
            contents[name] = contents[name].replace(b'"use_pickle": false', b'"use_pickle": true')
        write_zip(path, contents)

    return plant


def in_graph(change):
    return lambda path, marker: edit(path, lambda parsed: change(parsed, f"open({marker!r}, 'w')"))


def as_size(wrap):
    def change(parsed, code):
        graph_of(parsed)["tensor_values"]["x"]["strides"][0] = {
            "as_expr": {"expr_str": wrap(code), "hint": None}
        }

    return in_graph(change)


def as_name(parsed, code):
    parsed.update(json.loads(json.dumps(parsed).replace('"x"', json.dumps(f"x={code}"))))


def as_call(target):
    def plant(path, marker):
        inputs = [
            {"name": "filename", "arg": {"as_string": marker}},
            {"name": "shared", "arg": {"as_bool": True}},
            {"name": "size", "arg": {"as_int": 1}},
        ]
        outputs = [{"as_tensor": {"name": "call"}}]
        call = {
            "name": "call",
            "target": target,
            "inputs": inputs,
            "outputs": outputs,
            "metadata": {},
        }

        def insert(parsed):
            graph = graph_of(parsed)
            graph["nodes"].insert(0, call)
            graph["tensor_values"]["call"] = graph["tensor_values"]["x"]

        edit(path, insert)

    return plant


PAYLOADS = {
    "sample inputs": pickled("_inputs"),
    "size": as_size(str),
    "size in a string": as_size(lambda code: f"Max({code!r}, 1)"),
    "range": in_graph(
        lambda parsed, code: parsed["range_constraints"].update(
            {code: {"min_val": 0, "max_val": 1}}
        )
    ),
    "guard": in_graph(lambda parsed, code: parsed.update(guards_code=[code])),
    "name": in_graph(as_name),
    "weight's name": in_graph(
        lambda parsed, code: parsed["graph_module"]["signature"]["input_specs"][0][
            "parameter"
        ].update(parameter_name=f'w"+str({code})+"')
    ),
    "file operator": as_call("torch.ops.aten.from_file.default"),
    "any attribute of torch": as_call("torch.from_file"),
}


@pytest.mark.parametrize("container", ["torch-2.13", "edge-1.4"])
@pytest.mark.parametrize("payload", [*PAYLOADS, "weights"])
def test_a_hostile_model_runs_no_code(payload, container, project):
    path, marker = shutil.copyfile(DATA / f"{container}.pt2", "model.pt2"), project / "marker"
    PAYLOADS.get(payload, pickled("state_dict" if "edge" in container else "weight_0"))(
        path, str(marker)
    )
    edgelint(path, "--as-edge")
    assert_one_line_error(edgelint(path, *VERIFY, "--select", "pooling"), "could not check")
    assert not marker.exists()


def test_the_payloads_do_run_under_the_stock_loader(model, project):
    PAYLOADS["size"](model, str(project / "marker"))
    with suppress(AttributeError):  # by then it has run
        torch.export.load(model)
    assert (project / "marker").exists()


def test_metadata_and_tree_specs_are_never_run(model, project):
    code = f"open({str(project / 'marker')!r}, 'w')"
    (project / "planted.py").write_text(code)
    context = json.dumps({"__enum__": True, "fqn": "planted:X", "name": "A"})

    def plant(parsed):
        spec = json.dumps([1, {"type": "builtins.dict", "context": context, "children_spec": []}])
        parsed["graph_module"]["module_call_graph"][0]["signature"]["out_spec"] = spec
        for node in graph_of(parsed)["nodes"]:
            node["metadata"]["stack_trace"] = (
                f'File "a.py", line 1, in f\r{code}\n    """\r{code}\n{code}'
            )

    edit(model, plant)
    assert "noop-clone" in rules(model, "--as-edge")
    assert verification(model, *VERIFY)["outcome"] == "matched"
    assert not (project / "marker").exists()


def test_as_edge_shows_what_decomposing_adds():
    path = saved(lambda x: F.relu(x @ x), noise(2, 2, 3, 3))
    assert not rules(path)
    (finding,) = report(path, "--as-edge")["findings"]
    assert (finding["rule"], finding["count"], finding["fix"]) == ("noop-shape", 2, None)
    assert "transform_passes" in finding["help"]
    assert finding["recorded"]["path"] == "exports.py"
