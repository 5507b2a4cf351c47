"""The files in tests/observations: each model as `edgelint show` has it, and what became of it.

    == negative pad
      input %x: float32[4, 8]
      ...
    portable 1.4 1.5: fails to run; Padding values must be non-negative
    portable 1.6: runs; 0 calls; arena 256; 1 constant_pad_nd

A line that names no release holds for all. Reading needs no torch.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from edgelint_passes.analysis.quantization import ARM_MARK, is_marked_as_quantized
from edgelint_passes.ir import Model, Program, Role
from edgelint_passes.ir.parser import parse_program
from edgelint_passes.ir.sizes import Atom, Symbolic
from edgelint_passes.ir.text import graph_lines
from edgelint_passes.lowering.releases import RELEASES

WORKS = ("runs", "lowers")
_ALL = [str(release) for release in RELEASES]
_MARKED = "  # quantized"
_SIZE = re.compile(r"  size (\w+) from (\d+) to (\d+), and (\d+) in the sample")
_NOISE = re.compile(r"^\[.*?\] |Command '.*|While executing.*|Here is the node.*| \(https.*|/\S+")


class Seen(NamedTuple):
    target: str  # perhaps with a recipe, as in `xnnpack/llm`
    release: str
    outcome: str
    calls: int | None = None
    arena: int | None = None
    kernels: Counter[str] = Counter()


class Observation(NamedTuple):
    name: str
    graph: list[str]
    seen: list[Seen]

    def program(self) -> Program:
        sizes = [match for line in self.graph if (match := _SIZE.fullmatch(line))]
        lines = self.graph[len(sizes) :]
        text = "\n".join(line.removesuffix(_MARKED) for line in lines)
        program = parse_program(text, {size[1]: (int(size[2]), int(size[3])) for size in sizes})
        for atom in _atoms(program):
            atom.hint = next((int(size[4]) for size in sizes if size[1] == atom.name), None)
        for value in program.graph.inputs:
            value.requires_grad = value.role is Role.PARAMETER and value.dtype.is_float
        for node, line in zip(program.graph, lines[len(program.graph.inputs) :], strict=False):
            node.meta = {"custom": f"{{{ARM_MARK}: true}}"} if line.endswith(_MARKED) else {}
        return program


def _atoms(program: Program) -> list[Atom]:
    values = (*program.graph.inputs, *(v for node in program.graph for v in node.outputs))
    shapes = (size for value in values for size in value.shape if isinstance(size, Symbolic))
    return list(dict.fromkeys(atom for size in shapes for atom in size.atoms))


def lines_for(
    name: str, model: Model, seen: Iterable[tuple[str, str, dict[str, Any]]]
) -> Iterator[str]:
    (program,) = model.programs
    yield f"== {name}"
    for atom in (atom for atom in _atoms(program) if atom.is_declared and atom.bounds[1] < 2**62):
        low, high = int(atom.least), int(atom.bounds[1])
        yield f"  size {atom.name} from {low} to {high}, and {atom.example} in the sample"
    marks = [False] * len(program.graph.inputs) + list(map(is_marked_as_quantized, program.graph))
    for line, is_marked in zip(graph_lines(model)[1:], [*marks, False], strict=True):
        yield line + _MARKED * is_marked
    alike: dict[tuple[str, str], tuple[str, list[str]]] = {}
    for target, release, facts in seen:
        words = _in_words(facts)
        key = words if facts["outcome"] in WORKS else facts["outcome"]
        alike.setdefault((target, key), (words, []))[1].append(release)
    for (target, _), (words, releases) in alike.items():
        yield f"{' '.join([target, *([] if releases == _ALL else releases)])}: {words}"


def _in_words(facts: dict[str, Any]) -> str:
    if facts["outcome"] not in WORKS:
        message = (
            facts["log"]
            if facts["outcome"] != "fails to lower" and facts["log"]
            else facts.get("error", "")
        )
        return f"{facts['outcome']}; {_NOISE.sub('', message)[:110].strip()}"
    kernels = (f"{n} {name.removeprefix('aten::')}" for name, n in sorted(facts["kernels"].items()))
    figures = [f"{facts['calls']} calls", f"arena {facts['arena']}", ", ".join(kernels)]
    return "; ".join(filter(None, [facts["outcome"], *figures]))


def read(text: str) -> Iterator[Observation]:
    for entry in text.split("\n== ")[1:]:
        name, *lines = entry.strip().splitlines()
        graph = [line for line in lines if line.startswith(" ")]
        yield Observation(
            name, graph, [seen for line in lines[len(graph) :] for seen in _seen(line)]
        )


def _seen(line: str) -> Iterator[Seen]:
    where, _, words = line.partition(": ")
    (target, *releases), (outcome, *figures) = where.split(), words.split("; ")
    for release in releases or _ALL:
        found = Seen(target, release, outcome)
        if outcome in WORKS:
            counts = (count.split() for listed in figures[2:] for count in listed.split(", "))
            kernels = Counter(
                {name if "::" in name else f"aten::{name}": int(n) for n, name in counts}
            )
            found = found._replace(
                calls=int(figures[0].split()[0]), arena=int(figures[1].split()[1]), kernels=kernels
            )
        yield found
