"""A graph as text that is the same for the same graph, wherever it was exported.

Names come from the model, so a report escapes these lines. parser.py reads them back.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgelint_passes.ir.graph import Graph, Node, Opaque, Value
from edgelint_passes.ir.model import Model

_MAX_LITERAL = 120


def graph_lines(model: Model, by_module: bool = False) -> list[str]:
    """The model as text. `by_module` names values after their modules, to keep diffs local."""
    lines = []
    for program in model.programs:
        lines.append(f"program {program.name} ({program.dialect.value})")
        lines += _Printer(program.graph, by_module).lines("  ")
    return lines


class _Printer:
    def __init__(self, graph: Graph, by_module: bool) -> None:
        self._graph, self._by_module = graph, by_module
        self._names: dict[Value, str] = {}
        self._counts: Counter[str] = Counter()

    def lines(self, indent: str) -> Iterator[str]:
        for value in self._graph.inputs:
            role = value.role.value if value.role else "input"
            state = f" = {value.state_name}" if value.state_name else ""
            yield f"{indent}{role} {self._typed(value)}{state}"
        for node in self._graph:
            if self._by_module:
                self._name_results(node)
            results = ", ".join(map(self._typed, node.outputs))
            call = f"{node.operator.full_name}({', '.join(self._arguments(node))})"
            yield f"{indent}{results} = {call}" if results else f"{indent}do {call}"
            for subgraph in filter(None, [*node.subgraphs, node.delegated]):
                yield f"{indent}  graph {subgraph.name}"
                yield from _Printer(subgraph, self._by_module).lines(indent + "    ")
        yield f"{indent}return {', '.join(map(self._text, self._graph.outputs))}"

    def _name_results(self, node: Node) -> None:
        for value in node.outputs:
            stem = f"{node.module}/{node.operator.title}".lstrip("/")
            self._counts[stem] += 1
            self._names[value] = stem if self._counts[stem] == 1 else f"{stem}.{self._counts[stem]}"

    def _arguments(self, node: Node) -> Iterator[str]:
        defaults = node.operator.defaults
        for index, (name, argument) in enumerate(node.args.items()):
            if name not in defaults or argument != defaults[name]:
                is_plain = not index or name.isdigit() or isinstance(argument, Value)
                yield self._text(argument) if is_plain else f"{name}={self._text(argument)}"

    def _typed(self, value: Value) -> str:
        if not value.is_tensor:
            return self._text(value)
        strides = "" if value.type.is_contiguous else f" strides {list(value.type.strides)}"
        return f"{self._text(value)}: {value.type}{strides}"

    def _text(self, argument: Any) -> str:
        match argument:
            case Value():
                return f"%{self._names.get(argument, argument.name)}"
            case list():
                return f"[{', '.join(map(self._text, argument))}]"
            case Opaque():
                return f"opaque{self._text(argument.values)}"
            case Graph():
                return f"graph {argument.name}"
        return repr(argument)[:_MAX_LITERAL]
