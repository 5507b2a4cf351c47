"""The members that list a program's tensors: JSON beside raw members, or a `torch.save` file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from edgelint.errors import ModelError
from edgelint.formats.pt2 import export_schema
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.archive_writer import Content
from edgelint.formats.pt2.pickles import item_of
from edgelint.formats.pt2.program_reader import parse_json
from edgelint.formats.pt2.saved_tensors import Place, SavedTensors
from edgelint_passes.ir import TensorType


class NewTensor(NamedTuple):
    type: TensorType
    file: Path  # of its bytes


NewTensors = Mapping[str, NewTensor]


class WeightTable(ABC):
    @abstractmethod
    def place_of(self, name: str) -> Place | None:
        """Where the named tensor is, or None if the table lists no plain tensor of that name."""

    @abstractmethod
    def changed(self, dropped: set[str], added: NewTensors, scratch: Path) -> dict[str, Content]:
        """The members to write. It may use the file `scratch` for one of them."""

    def reshape(self, types: Mapping[str, TensorType]) -> None:  # noqa: B027
        """Records new sizes and strides for `changed` to write. Only a JSON table supports it."""

    @property
    def members(self) -> set[str]:
        """The other members of the archive that it refers to."""
        return set()


def read_table(archive: Archive, member: str) -> WeightTable:
    return (_RawTable if member.endswith(".json") else _SavedTable)(archive, member)


def _tensor_meta(type: TensorType) -> dict[str, Any]:
    from edgelint.formats.pt2.program_writer import tensor_meta  # a check writes nothing

    return tensor_meta(type, export_schema.TORCH_MAJOR)


class _RawTable(WeightTable):
    def __init__(self, archive: Archive, member: str) -> None:
        self._archive, self._member, self._folder = archive, member, member.rpartition("/")[0]
        self._is_reshaped = False
        self._document = parse_json(archive.read(member), member)
        try:
            self._entries: dict[str, Any] = self._document["config"]
            self._paths = {name: str(entry["path_name"]) for name, entry in self._entries.items()}
        except (KeyError, TypeError, AttributeError):
            raise ModelError(f"{member} is malformed") from None

    @property
    def members(self) -> set[str]:
        return {f"{self._folder}/{self._paths[name]}" for name in self._entries}

    def reshape(self, types: Mapping[str, TensorType]) -> None:
        for name in types.keys() & self._entries.keys():
            meta, self._is_reshaped = _tensor_meta(types[name]), True
            self._entries[name]["tensor_meta"] |= {key: meta[key] for key in ("sizes", "strides")}

    def place_of(self, name: str) -> Place | None:
        if name not in self._entries or self._entries[name]["use_pickle"]:
            return None
        meta = self._entries[name]["tensor_meta"]
        shape = tuple(int(size["as_int"]) for size in meta["sizes"])
        strides = tuple(int(stride["as_int"]) for stride in meta["strides"])
        dtype = export_schema.dtypes_by_number(export_schema.TORCH_MAJOR)[meta["dtype"]]
        type = TensorType(dtype, shape, strides, int(meta["storage_offset"]["as_int"]))
        return Place(self._archive, f"{self._folder}/{self._paths[name]}", type)

    def changed(self, dropped: set[str], added: NewTensors, scratch: Path) -> dict[str, Content]:
        if not (added or self._is_reshaped) and dropped.isdisjoint(self._entries):
            return {}
        members: dict[str, Content] = {}
        for name in dropped:
            self._entries.pop(name, None)
        for name, tensor in added.items():
            path = self._paths[name] = f"tensor_{name}"  # torch recognizes a tensor by this prefix
            meta = _tensor_meta(tensor.type)
            self._entries[name] = {
                "path_name": path,
                "is_param": False,
                "use_pickle": False,
                "tensor_meta": meta,
            }
            members[f"{self._folder}/{path}"] = tensor.file
        return members | {self._member: json.dumps(self._document).encode()}


class _SavedTable(WeightTable):
    def __init__(self, archive: Archive, member: str) -> None:
        self._member = member
        is_empty = not archive.members[member].file_size
        self._saved = SavedTensors(None if is_empty else archive.open(member))
        self._items = {key.value: item for key, item in self._saved.contents.entries}

    def place_of(self, name: str) -> Place | None:
        return self._saved.place_of(self._items[name]) if name in self._items else None

    def changed(self, dropped: set[str], added: NewTensors, scratch: Path) -> dict[str, Content]:
        if not added and dropped.isdisjoint(self._items):
            return {}
        saved = self._saved
        kept = [entry for entry in saved.contents.entries if entry[0].value not in dropped]
        saved.contents.entries = kept + [
            (item_of(name), saved.new_tensor(tensor.type, name, tensor.file))
            for name, tensor in added.items()
        ]
        with open(scratch, "wb") as out:
            saved.write(out)
        return {self._member: scratch}
