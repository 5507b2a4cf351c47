"""The zip containers: torch.export.save old and new, exir.save, and ETRecords."""

import zlib
from contextlib import suppress
from typing import NamedTuple

from edgelint.errors import ModelError
from edgelint.formats import limits
from edgelint.formats.pt2 import export_schema
from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.duplicate_weights import find_duplicates
from edgelint.formats.pt2.lazy_json import parse_lazily
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.formats.pt2.stored_weights import StoredWeights
from edgelint_passes.analysis.state import mark_shared_state
from edgelint_passes.ir import Medium, Model, Program
from edgelint_passes.ir.model import EXIR_SAVE, TORCH_SAVE

HOW_TO_EXPORT = "export the model with torch.export.export and write it with torch.export.save"
_FLAT_GRAPH = "serialized_exported_program.json"
_ETRECORD_MARKER, _ETRECORD_FOLDER = "ETRECORD_V0", "edge_dialect_exported_program"


class Members(NamedTuple):
    """Where one program's parts are in the archive."""

    name: str
    graph: str
    weight_tables: list[str]
    sample_inputs: str
    extra_folder: str

    @property
    def constant_tables(self) -> list[str]:
        return self.weight_tables[len(self.weight_tables) // 2 :]

    @property
    def is_flat(self) -> bool:
        """Whether it has the layout of exir.save, and of torch before 2.8."""
        return self.graph == _FLAT_GRAPH


def locate_programs(archive: Archive) -> list[Members]:
    names = archive.members
    if _ETRECORD_MARKER in names:
        return [
            _etrecord_members(name)
            for name in names
            if name.startswith(_ETRECORD_FOLDER) and f"{name}_state_dict" in names
        ]
    if _FLAT_GRAPH in names:
        tables = ["serialized_state_dict.pt", "serialized_constants.pt"]
        samples = "serialized_example_inputs.pt"
        return [Members("model", _FLAT_GRAPH, tables, samples, "extra_files")]
    located = []
    for name in names:
        root, _, rest = name.partition("/")
        is_graph = rest.startswith("models/") and rest.endswith(".json")
        if is_graph and f"{root}/archive_format" in names:
            program, data = rest[len("models/") : -len(".json")], f"{root}/data"
            tables = [
                f"{data}/{kind}/{program}{suffix}"
                for kind in ("weights", "constants")
                for suffix in (f"_{kind}_config.json", ".pt")
            ]
            samples = f"{data}/sample_inputs/{program}.pt"
            located.append(Members(program, name, tables, samples, f"{root}/extra"))
    return located


def _etrecord_members(graph: str) -> Members:
    tables = [f"{graph}_state_dict", f"{graph}_constants"]
    return Members(graph.partition("/")[2] or "forward", graph, tables, "", "")


def read_archive(archive: Archive, only_to_check: bool) -> Model:
    located = locate_programs(archive)
    if not located:
        raise ModelError(_why_not_a_model(archive))
    if sum(archive.members[members.graph].file_size for members in located) > limits.GRAPH_BYTES:
        limit = limits.GRAPH_BYTES // limits.MIB
        raise ModelError(f"its graphs are larger than the limit of {limit} MiB")
    programs = [_read(archive, members, only_to_check) for members in located]
    if len(programs) > 1:
        mark_shared_state(programs, programs)
    is_exir = programs[0].raw["schema_version"]["major"] == export_schema.EXIR_MAJOR
    model = Model(programs, Medium.ARCHIVE, EXIR_SAVE if is_exir else TORCH_SAVE)
    if _ETRECORD_MARKER in archive.members:
        model.medium, model.container = Medium.RECORD, "ETRecord"
    if model.is_lowered:
        model.medium = Medium.RECORD
    model.weight_bytes = sum(value.type.nbytes for program in programs for value in program.state)
    model.weights_checksum = _weights_checksum(archive, located)
    tables = [table for members in located for table in members.weight_tables]
    model.duplicate_weights = find_duplicates(archive, tables, programs)
    model.stray_members = _stray_members(archive, located[0])
    return model


def _stray_members(archive: Archive, first: Members) -> list[str]:
    """Members outside the one root folder that torch wants, or that it would take for programs."""
    root, is_package, _ = first.graph.partition("/models/")
    if not is_package:
        return []
    return [
        name
        for name in archive.members
        if not name.startswith(f"{root}/")
        or (name.startswith(f"{root}/models/") and not name.endswith(".json"))
    ]


def _weights_checksum(archive: Archive, located: list[Members]) -> int:
    """A checksum of all weights, made from the CRCs in the zip's directory so that none is read."""
    tables = {table for members in located for table in members.weight_tables}
    folders = {table.rpartition("/")[0] for table in tables if table.endswith(".json")}
    checksums = (
        info.CRC
        for name, info in archive.members.items()
        if (name in tables or name.rpartition("/")[0] in folders) and not name.endswith(".json")
    )
    return zlib.crc32(b"".join(checksum.to_bytes(4, "little") for checksum in checksums))


def _read(archive: Archive, members: Members, only_to_check: bool) -> Program:
    text, program = archive.read(members.graph, limits.GRAPH_BYTES), None
    if only_to_check:
        with suppress(ValueError, RecursionError, ModelError):  # the full parse reports the error
            program = read_program(members.name, parse_lazily(text))
    program = program or read_program(members.name, parse_json(text, members.graph))
    program.weights = StoredWeights(archive, members.weight_tables, members.sample_inputs)
    return program


def _why_not_a_model(archive: Archive) -> str:
    paths = [name.partition("/")[2] for name in archive.members]
    if any(path.startswith("data/aotinductor/") for path in (*paths, *archive.members)):
        kind = "an AOTInductor package, which holds compiled code and no graph"
    elif "constants.pkl" in paths or any(path.startswith("code/") for path in paths):
        kind = "a TorchScript archive"
    elif "data.pkl" in paths:
        kind = "a torch.save checkpoint, which holds no graph"
    else:
        kind = "a zip archive with no exported program in it"
    return f"this is {kind}; {HOW_TO_EXPORT}"
