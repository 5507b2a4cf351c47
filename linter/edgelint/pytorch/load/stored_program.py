"""Loads a program from an archive without the stock loaders, which unpickle and `exec`."""

import importlib.util
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # registers the q/dq operators
from torch.utils import _pytree as pytree

from edgelint.errors import ModelError, describe
from edgelint.formats import limits
from edgelint.formats.model_file import open_model
from edgelint.formats.pt2 import export_schema
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.container import Members, locate_programs
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.pytorch.load.allowlist import LLM_OPERATORS, screened
from edgelint_passes.ir import Program

_NO_LIMIT = 2**62


@contextmanager
def stored_programs(path: str) -> Iterator[dict[str, "StoredProgram"]]:
    with open_model(path) as (_, archive):
        if archive is None:
            raise ModelError("a .pte holds no program that torch can load")
        located = locate_programs(archive)
        yield {members.name: StoredProgram(archive, members) for members in located}


def read_stored(path: str, name: str) -> tuple[Program, bytes, dict[str, Any], Any]:
    """One program of a file, with its serialized graph, its state and its sample inputs."""
    with stored_programs(path) as programs:
        stored = programs[name]
        graph, state, samples = stored.graph(), stored.state(), stored.samples()
    return read_program(name, parse_json(graph, name)), graph, state, samples


class StoredProgram:
    def __init__(self, archive: Archive, members: Members) -> None:
        self._archive, self.members = archive, members

    def graph(self) -> bytes:
        return self._archive.read(self.members.graph, limits.GRAPH_BYTES)

    def samples(self) -> Any:
        """`(args, kwargs)`, or None."""
        name = self.members.sample_inputs
        if name not in self._archive.members:
            return None
        return _load_tensors(self._archive.read(name), name)

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {}
        for table in self.members.weight_tables:
            if table.endswith(".json") and table in self._archive.members:
                state |= self._raw_state(table)
            elif table in self._archive.members:
                state |= _load_tensors(self._archive.read(table, _NO_LIMIT), table) or {}
        if not all(isinstance(tensor, torch.Tensor) for tensor in state.values()):
            raise ModelError("its state holds something other than tensors")
        return state

    def _raw_state(self, table: str) -> dict[str, Any]:
        dtypes = export_schema.dtypes_by_number(export_schema.TORCH_MAJOR)
        state, flat = {}, {}
        for name, entry in parse_json(self._archive.read(table), table)["config"].items():
            member, meta = f"{table.rpartition('/')[0]}/{entry['path_name']}", entry["tensor_meta"]
            if entry["use_pickle"]:
                _allow_torchao_tensors()
                state[name] = _load_tensors(self._archive.read(member, _NO_LIMIT), member)
                continue
            dtype = getattr(torch, dtypes[meta["dtype"]].name)
            shape, strides = ([n["as_int"] for n in meta[key]] for key in ("sizes", "strides"))
            if member not in flat:
                data = bytearray(self._archive.read(member, _NO_LIMIT))
                flat[member] = (
                    torch.frombuffer(data, dtype=dtype) if data else torch.zeros(shape, dtype=dtype)
                )
            state[name] = flat[member].as_strided(shape, strides, meta["storage_offset"]["as_int"])
        return state


def _allow_torchao_tensors() -> None:
    """Imports torchao, which adds its tensor subclasses to what `weights_only` lets through."""
    if importlib.util.find_spec("torchao"):
        importlib.import_module("torchao.quantization")


def _load_tensors(data: bytes, member: str) -> Any:
    try:
        return torch.load(io.BytesIO(data), weights_only=True, map_location="cpu") if data else None
    except MemoryError:
        raise
    except Exception:
        raise ModelError(f"{member} holds more than plain tensors, and is not unpickled") from None


def deserialize(
    graph: bytes,
    state: dict[str, Any],
    keep_origins: bool = False,
    will_run: bool = True,
    lower_bounds_to: Mapping[str, int] = {},
) -> Any:
    """An ExportedProgram that takes and returns flat tuples."""
    document = screened(parse_json(graph, "the graph"), keep_origins, will_run)
    for symbol, bounds in document["range_constraints"].items():
        if symbol in lower_bounds_to:
            bounds["max_val"] = lower_bounds_to[symbol]
    module = document["graph_module"]
    specs = [next(iter(spec.items())) for spec in module["signature"]["input_specs"]]
    inputs = sum(kind in ("user_input", "constant_input") for kind, _ in specs)
    outputs = sum("user_output" in spec for spec in module["signature"]["output_specs"])
    flat = {"in_spec": _spec(((0,) * inputs, {})), "out_spec": _spec((0,) * outputs)}
    module["module_call_graph"] = [{"fqn": "", "signature": {"inputs": [], "outputs": [], **flat}}]
    # Lowering depends on which weights require gradients, and running does not.
    tensors = {} if will_run else module["graph"]["tensor_values"]
    trained = {name for name, meta in tensors.items() if meta.get("requires_grad")}
    if any(str(node["target"]).startswith(LLM_OPERATORS) for node in module["graph"]["nodes"]):
        importlib.import_module("executorch.extension.llm.custom_ops.custom_ops")
    try:
        return _deserializer(document)(*_split_state(specs, state, trained))
    except (MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:
        release = str(document.get("torch_version", "")).split(".")[:2]
        if len(release) == 2 and release != torch.__version__.split(".")[:2]:
            why = f"it is from torch {'.'.join(release)}"
        else:
            why = describe(error.__cause__ or error)
        raise ModelError(f"torch {torch.__version__} cannot load it: {why}") from None


def _spec(tree: Any) -> str:
    return str(pytree.treespec_dumps(pytree.tree_structure(tree)))


def _split_state(
    specs: list[tuple[str, Any]], state: dict[str, Any], trained: set[str]
) -> tuple[Any, Any]:
    state_dict: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    for kind, spec in specs:
        name = spec.get(f"{kind}_name")
        if kind == "parameter":
            state_dict[name] = torch.nn.Parameter(state[name], spec["arg"]["name"] in trained)
        elif kind in ("buffer", "tensor_constant"):
            (state_dict if spec.get("persistent") else constants)[name] = state[name]
    return state_dict, constants


def _deserializer(document: dict[str, Any]) -> Any:
    if document["schema_version"]["major"] == export_schema.EXIR_MAJOR:
        from executorch.exir.serde import export_serialize, schema, serialize

        to_dataclass = export_serialize._dict_to_dataclass
    else:
        from torch._export.serde import schema, serialize

        to_dataclass = serialize._dict_to_dataclass
    program = to_dataclass(schema.ExportedProgram, document)
    return lambda *state: serialize.ExportedProgramDeserializer().deserialize(program, *state, None)
