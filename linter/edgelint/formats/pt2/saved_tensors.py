"""What `torch.save` writes: a zip with a pickle, and one member for each storage."""

import io
import zipfile
from typing import IO, NamedTuple

from edgelint.errors import ModelError
from edgelint.formats.pt2 import pickles
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.archive_writer import Content, rewrite
from edgelint.formats.pt2.pickles import Item, call_of, global_named, item_of
from edgelint_passes.ir import TensorType, dtypes, sizes

_TENSOR, _PARAMETER = "torch._utils _rebuild_tensor_v2", "torch._utils _rebuild_parameter"
_PARAMETER_WITH_STATE = f"{_PARAMETER}_with_state"
_STORAGES = {
    dtypes.BY_NAME[dtype]: f"torch {name}Storage"
    for dtype, name in {
        "bool": "Bool",
        "uint8": "Byte",
        "int8": "Char",
        "int16": "Short",
        "int32": "Int",
        "int64": "Long",
        "float16": "Half",
        "float32": "Float",
        "float64": "Double",
        "bfloat16": "BFloat16",
        "complex64": "ComplexFloat",
        "complex128": "ComplexDouble",
    }.items()
}
_DTYPES = {name: dtype for dtype, name in _STORAGES.items()}


class Place(NamedTuple):
    """Where a tensor's elements are. The offset and the strides count elements."""

    archive: Archive
    member: str
    type: TensorType


class SavedTensors:
    def __init__(self, file: IO[bytes] | None) -> None:
        """None stands for an empty dictionary, which some releases store as no bytes at all."""
        self._archive = Archive(file or _empty_dictionary())
        self._root = next(iter(self._archive.members), "").partition("/")[0]
        self._pickle = self._archive.read(f"{self._root}/data.pkl")
        self.contents = pickles.parse(self._pickle)
        self._added: dict[str, Content] = {}
        order = f"{self._root}/byteorder"
        if order in self._archive.members and self._archive.read(order) != b"little":
            raise ModelError("its tensors are big-endian")

    def place_of(self, item: Item) -> Place | None:
        """Where the item's elements are, or None if it is not a plain tensor or parameter."""
        arguments = _arguments_of(item, _PARAMETER) or _arguments_of(item, _PARAMETER_WITH_STATE)
        match _arguments_of(arguments[0] if arguments else item, _TENSOR):
            case [Item(kind="BINPERSID", parts=[Item(parts=[_, kind, key, _, _])]), *layout, _, _]:
                dtype = _DTYPES.get(kind.value)
            case _:
                return None
        if dtype is None or len(layout) != 3:  # a fourth marks a conjugate or negated view
            return None
        offset = layout[0].value
        shape, strides = (tuple(part.value for part in dims.parts) for dims in layout[1:])
        are_ints = all(type(number) is int for number in (offset, *shape, *strides))
        if len(shape) != len(strides) or not are_ints:
            return None
        return Place(self._archive, self._member(key), TensorType(dtype, shape, strides, offset))

    def new_tensor(self, type: TensorType, key: str, elements: Content) -> Item:
        """Makes the item for a dense tensor. The caller must put it in `contents`."""
        self._added[self._member(item_of(key))] = elements
        storage_class = global_named(_STORAGES[type.dtype])
        storage = ("storage", storage_class, key, "cpu", sizes.example(type.numel))
        held = Item("BINPERSID", b"Q", [item_of(storage)])
        hooks = call_of("collections OrderedDict")
        return call_of(_TENSOR, held, 0, type.shape, type.strides, False, hooks)

    def write(self, out: IO[bytes]) -> None:
        unused = self._storages(pickles.parse(self._pickle)) - self._storages(self.contents)
        changes: dict[str, Content | None] = dict.fromkeys(unused)
        # This member lets torch work out where each storage is, from the order of their keys.
        changes[f"{self._root}/.format_version"] = None
        changes[f"{self._root}/data.pkl"] = pickles.serialize(self.contents)
        rewrite(self._archive, changes | self._added, out)

    def _storages(self, contents: Item) -> set[str]:
        ids = (item.parts[0].parts for item in contents.walk() if item.kind == "BINPERSID")
        return {self._member(fields[2]) for fields in ids if fields[2:]}

    def _member(self, key: Item) -> str:
        return f"{self._root}/data/{key.value}"


def _arguments_of(item: Item, function: str) -> list[Item]:
    is_call = item.kind == "REDUCE" and item.parts[0].value == function
    return item.parts[1].parts if is_call else []


def _empty_dictionary() -> IO[bytes]:
    file = io.BytesIO()
    pickle = pickles.serialize(item_of({}))
    members = {"data.pkl": pickle, "byteorder": b"little", "version": b"3\n"}
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(f"archive/{name}")
            info.create_system = 0
            archive.writestr(info, data)
    return file
