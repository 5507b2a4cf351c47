import subprocess
import sys
from contextlib import suppress
from itertools import islice

import pytest
import torch
from executorch.runtime import Runtime
from torch.utils import _pytree as pytree

from edgelint_passes.ir import operators
from helpers import ROOT

TABLE = ROOT / "passes/edgelint_passes/ir/operator_table.txt"


@pytest.mark.slow
def test_the_table_is_current():
    # In a process of its own, because other tests register operators.
    script = "import generate_operator_table as g, sys; sys.exit(g.table() != g.TABLE.read_text())"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "scripts", capture_output=True)
    assert done.returncode == 0, "run scripts/generate_operator_table.py"


def test_the_runtime_has_every_kernel_that_the_table_lists():
    registered = {
        name.replace("::", ".") for name in Runtime.get().operator_registry.operator_names
    }
    rows = (line.split("\t") for line in TABLE.read_text().splitlines()[1:])
    listed = {name for name, facts in rows if '"portable"' in facts and name.endswith("out")}
    assert len(listed) > 150
    assert {
        name for name in listed if name.startswith("aten.") and ".default" not in name
    } <= registered


def sample_calls():
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db:
        name = info.aten_name or info.name.rpartition(".")[2]
        dtypes = [
            dtype for dtype in (torch.float32, torch.int64) if dtype in info.supported_dtypes("cpu")
        ]
        if dtypes and hasattr(torch.ops.aten, name):
            for sample in islice(info.sample_inputs("cpu", dtypes[0]), 12):
                yield name, (sample.input, *sample.args), sample.kwargs
    x = torch.ones(2, 3)
    yield from (
        ("dropout", (x, 0.5, False), {}),
        ("type_as", (x, x + 1), {}),
        ("_unsafe_view", (x, [6]), {}),
    )
    yield from (("einsum", ("ij->ji", [x]), {}), ("pad", (x, [0, 0]), {}), ("concat", ([x],), {}))


def memory(argument):
    tensors = [
        leaf
        for leaf in pytree.tree_leaves(argument)
        if torch.is_tensor(leaf) and leaf.layout is torch.strided
    ]
    return {tensor.untyped_storage().data_ptr(): tensor for tensor in tensors if tensor.numel()}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_no_operator_aliases_or_writes_more_than_the_table_says():
    checked, understated = set(), set()
    for name, args, kwargs in sample_calls():
        with suppress(RuntimeError, TypeError, ValueError, IndexError):
            overload = torch._C._jit_resolve_packet(f"aten::{name}", *args, **kwargs)
            operator = operators.lookup(f"aten.{name}.{overload}")
            given = {
                key: memory(value)
                for key, value in (
                    dict(zip(operator.defaults, args, strict=False)) | kwargs
                ).items()
            }
            before = {
                address: tensor.clone()
                for found in given.values()
                for address, tensor in found.items()
            }
            results = memory(getattr(getattr(torch.ops.aten, name), overload)(*args, **kwargs))
            allowed = {address for key in operator.aliases for address in given.get(key, ())}
            for key, found in given.items() if operator.is_known else ():
                is_written = any(
                    not torch.equal(tensor.nan_to_num(), before[a].nan_to_num())
                    for a, tensor in found.items()
                )
                if (found.keys() & results.keys()) - allowed or (
                    is_written and key not in operator.writes
                ):
                    understated.add(f"{operator.full_name} {key}")
            checked.add(operator.full_name)
    assert len(checked) > 450
    assert not understated
