"""Ways to damage a model file, and checks that it still gives a report or a one-line error."""

import io
import json
import random
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgelint.config.lookup import Configs
from edgelint.config.settings import Settings, layer_of
from edgelint.errors import ModelError
from edgelint.findings.check import Check, Project
from edgelint.formats.model_file import open_model
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.formats.pt2.program_writer import write_program
from edgelint.report import render
from edgelint.report.summary import summary_lines
from edgelint.results import Report
from edgelint.run import command
from edgelint_passes.ir import Medium
from edgelint_passes.ir.text import graph_lines
from edgelint_passes.rules.options import Options
from edgelint_passes.targets.catalogue import TARGETS

_GRAPH = b'{"graph_module"'
_ODD: list[Any] = [
    None,
    True,
    -1,
    0,
    2,
    7,
    2**63,
    10**400,
    -0.5,
    float("nan"),
    "",
    "x",
    "s0**99",
    [],
    [[]],
    {},
]


def exercise(file: Any, choice: int) -> str:
    """Read, show, check and fix in memory. Anything but a ModelError is a fault, and is raised."""
    try:
        with open_model(file, only_to_check=choice % 2 == 1) as (model, _):
            pass  # the file is the caller's, and stays open
        summary_lines(model), graph_lines(model, by_module=True)
        settings = Settings(Options(list(TARGETS.values())[choice // 2 % len(TARGETS)]))
        check = Check("model", model, settings, Project())
        outcome = check.run()
        render(Report([outcome]), "text")
        if model.medium is Medium.ARCHIVE and choice % 2 == 0:
            check.fix(lambda match: True)
    except ModelError as error:
        return str(error)
    assert not check.faults, check.faults
    for program in model.programs:
        if program.is_edited:
            read_program("", parse_json(write_program(program, True), ""))
    return "a report"


def exercise_the_writer(data: bytes, path: Path) -> str:
    """Runs `--fix` on a file, and asserts that it is then readable or unchanged."""
    path.write_bytes(data)
    layer = layer_of(target="xnnpack", fix=True, unsafe_fixes=True, verify=False)
    (outcome,) = command.run([str(path)], Configs(layer, isolated=True)).outcomes
    assert not any("internal error" in problem for problem in outcome.problems), outcome.problems
    if outcome.problems or not outcome.fixed:
        assert path.read_bytes() == data
        return next(iter(outcome.problems), "nothing to fix")
    with open_model(str(path)):
        return "fixed"


def damage_a_member(data: bytes, draw: random.Random) -> bytes:
    """A valid archive in which weights, their tables or the sample inputs are damaged."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out, "w") as damaged:
        contents = {name: source.read(name) for name in source.namelist()}
        suitable = [name for name, content in contents.items() if len(content) > 20]
        name = draw.choice([name for name in suitable if not contents[name].startswith(_GRAPH)])
        if contents[name].startswith(b"PK") and draw.random() < 0.9:
            contents[name] = damage_a_member(contents[name], draw)
        elif name.endswith(".json"):
            _damage(document := json.loads(contents[name]), draw)
            contents[name] = json.dumps(document).encode()
        else:
            contents[name] = damage_bytes(contents[name], draw)
        for name, content in contents.items():
            damaged.writestr(name, content)
    return out.getvalue()


def damage_bytes(data: bytes, draw: random.Random) -> bytes:
    damaged = bytearray(data)
    for _ in range(draw.randint(1, 4)):
        start = draw.randrange(len(damaged))
        damaged[start : start + 4] = draw.choice(
            [draw.randbytes(4), b"\xff\xff\xff\x7f", bytes([draw.randrange(64), 0, 0, 0])]
        )
    return bytes(damaged if draw.random() < 0.9 else damaged[: draw.randrange(len(damaged))])


def damage_a_number(data: bytes, draw: random.Random) -> bytes:
    """Changes one of a FlatBuffer's sizes or indices, so that the file mostly still reads."""
    damaged = bytearray(data)
    small = [n for n in range(8, len(data) - 4, 4) if not any(data[n + 1 : n + 4])]
    for start in draw.sample([n for n in small if data[n]], draw.randint(1, 2)):
        number = draw.choice([data[start] + 1, data[start] - 1, draw.randrange(data[start]), -1])
        damaged[start : start + 4] = number.to_bytes(4, "little", signed=True)
    return bytes(damaged)


def damage_structure(data: bytes, draw: random.Random) -> bytes:
    """A valid archive around a graph with a missing value, a cycle, a wrong type or a repeat."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out, "w") as damaged:
        for name in source.namelist():
            content = source.read(name)
            if content.startswith(_GRAPH):
                document = json.loads(content)
                for _ in range(draw.randint(1, 3)):
                    _damage(document, draw)
                content = json.dumps(document).encode()
            damaged.writestr(name, content)
    return out.getvalue()


def _damage(document: Any, draw: random.Random) -> None:
    places, pending = [], [document]
    for parent in pending:
        for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            pending += [parent[key]] if isinstance(parent[key], dict | list) else []
    parent, key = draw.choice(places)
    alike = [other[key] for other, other_key in places if other_key == key]
    action = draw.randrange(6)
    if action == 0:
        del parent[key]
    elif action == 1:
        with suppress(AttributeError):
            parent.append(json.loads(json.dumps(parent[key])))
    else:  # another place's value makes cycles, repeated names and operators that do not fit
        parent[key] = json.loads(json.dumps(draw.choice(_ODD if action == 2 else alike)))
