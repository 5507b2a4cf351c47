"""The .ptd of a file that is lowered again."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from executorch.exir._serialize._cord import Cord
from executorch.exir._serialize.data_serializer import DataEntry, DataPayload
from executorch.extension.flat_tensor.serialize.serialize import FlatTensorSerializer

from edgelint.disk.paths import files_beside
from edgelint.errors import ModelError
from edgelint.formats.model_file import open_model
from edgelint.worker.protocol import FOR_BOTH_FILES, Origins
from edgelint_passes.ir import Model

_TAG = "external"
Entries = dict[str, tuple[bytes, Any]]  # by key: the data, and a tensor's layout


class InlineWeights:
    """The weights that the old .pte held itself. They stay inside, and all others go outside."""

    def __init__(self, programs: dict[str, Any], origins: Origins) -> None:
        self._placeholders, self._digests = set[str](), set[str]()
        for method, program in programs.items():
            names = {origin.name for origin in origins[method] if not origin.is_external}
            tensors = program.state_dict | program.constants
            for spec in program.graph_signature.input_specs:
                if spec.target in names:
                    self._placeholders.add(spec.arg.name)
                    self._digests.add(_digest_of(tensors[spec.target]))

    def tag_of(self, placeholder: Any) -> str | None:
        return None if placeholder.name in self._placeholders else _TAG

    def move_the_others_out(self, manager: Any) -> None:
        """Moves a delegate's weights. A tag would be lost on those that the backend fuses."""
        store = manager._named_data_store
        for key in [key for key in store.pte_data if key not in self._digests]:
            store.external_data.setdefault(_TAG, {})[key] = store.pte_data.pop(key)


def _digest_of(tensor: Any) -> str:
    """The key under which XNNPACK stores a weight, whose channels come last."""
    stored = tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor
    return hashlib.sha256(
        stored.detach().flatten().contiguous().view(torch.uint8).numpy()
    ).hexdigest()


def write(lowered: Any, old: Model, path: str, folder: str) -> None:
    """Writes the new .ptd under the old one's name, and one that serves both files."""
    assert old.external
    (name,) = old.external.files
    before = _entries(Path(path).with_name(name).read_bytes())
    after = _entries(bytes(lowered._tensor_data[_TAG])) if lowered._tensor_data else {}
    if any(before[key][0] != after[key][0] for key in before.keys() & after.keys()):
        raise ModelError(f"a weight in {name} would change under its name")
    unneeded = old.external.keys - _needed_by_others(path)
    kept = {key: entry for key, entry in before.items() if key not in unneeded}
    _write(before | after, Path(folder, FOR_BOTH_FILES))
    _write(kept | after, Path(folder, name))


def _needed_by_others(path: str) -> set[str]:
    keys: set[str] = set()
    for other in files_beside(path, (".pte", ".bpte")):
        with suppress(ModelError, OSError), open_model(other) as (model, _):
            if model.external and not os.path.samefile(other, path):
                keys |= model.external.keys
    return keys


def _entries(contents: bytes) -> Entries:
    payload = FlatTensorSerializer().deserialize(Cord(contents))
    entries = payload.named_data.items()
    return {key: (payload.buffers[e.buffer_index], e.tensor_layout) for key, e in entries}


def _write(entries: Entries, path: Path) -> None:
    places = {
        data: place for place, data in enumerate(dict.fromkeys(d for d, _ in entries.values()))
    }
    named = {key: DataEntry(places[data], 1, layout) for key, (data, layout) in entries.items()}
    with open(path, "wb") as file:
        FlatTensorSerializer().serialize(DataPayload(list(places), named)).write_to_file(file)
