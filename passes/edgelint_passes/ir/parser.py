"""Reads the notation of `edgelint show`, so that a rule's test can be a few lines of text.

    program forward (ATen)
      input %x: float32[3, 4]
      %y: float32[4, 3] strides [1, 4] = aten.permute.default(%x, dims=[1, 0])
      return %y

The first line may be left out. A delegate's graph is read, and other subgraphs are not.
"""

import ast
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from edgelint_passes.ir import dtypes, operators
from edgelint_passes.ir.arguments import make_node
from edgelint_passes.ir.graph import Graph, Role, Value
from edgelint_passes.ir.layouts import TensorType, dense_strides
from edgelint_passes.ir.model import Delegate, Dialect, Program
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.sizes import Bounds, SizeParser

_HEADER = re.compile(r"program (\S+) \((.+)\)")
_INPUT = re.compile(r"(input|parameter|buffer|constant) (%[^=]+?)(?: = (\S+))?")
_CALL = re.compile(r"(?:do|(%.*?) =) ([\w.]+)\((.*)\)")
_DELEGATE = re.compile(r"(?:do|(%.*?) =) delegate\((\w+),? ?(.*)\)")
_VALUE = re.compile(r"%(\w+)(?:: (\w+)\[(.*?)\](?: strides \[(.*?)\])?)?")
_NAMED = re.compile(r"^(?:(\w+)=)?(.*)")
_WORDS = {"inf": math.inf, "nan": math.nan, **dtypes.BY_NAME}


def parse_program(text: str, ranges: Mapping[str, Bounds] | None = None) -> Program:
    """`ranges` bounds the symbols in dynamic sizes."""
    parser = _Parser(SizeParser(ranges or {}))
    for line in filter(None, map(str.strip, text.splitlines())):
        try:
            parser.read(line)
        except (ValueError, KeyError, SyntaxError) as error:
            raise ValueError(f"cannot read `{line}`: {error}") from None
    return parser.program


def _items(text: str) -> Iterator[str]:
    """Those between the commas that are in no brackets and no quotes."""
    start, depth, is_quoted = 0, 0, False
    for end, character in enumerate(text + "," if text else ""):
        is_quoted ^= character == "'"
        depth += 0 if is_quoted else (character in "[(") - (character in "])")
        if character == "," and not depth and not is_quoted:
            yield text[start:end].strip()
            start = end + 1


class _Parser:
    def __init__(self, sizes: SizeParser) -> None:
        self.program = Program("forward", Graph(), Dialect.ATEN)
        self._graph, self._sizes = self.program.graph, sizes
        self._values: dict[str, Value] = {}
        self._outer_values = self._values  # a delegate's graph has names of its own

    def read(self, line: str) -> None:
        if match := _HEADER.fullmatch(line):
            self.program.name, self.program.dialect = match[1], Dialect(match[2])
        elif match := _INPUT.fullmatch(line):
            (value,) = self._define(match[2])
            value.role, value.state_name = Role(match[1]), match[3] or ""
            self._graph.inputs.append(value)
            if self._graph is self.program.graph and value.role is Role.USER:
                self.program.user_inputs.append(value)
        elif match := _DELEGATE.fullmatch(line):
            arguments = [("delegate", Delegate(match[2])), *self._arguments(match[3])]
            outputs = self._define(match[1] or "")
            self._graph.append(make_node("delegate", operators.DELEGATE, arguments, outputs, {}))
            self.program.is_lowered = True
        elif line.startswith("graph ") and (call := self._graph.output.previous).op is Op.DELEGATE:
            self._graph, self._values = Graph(line.removeprefix("graph ")), {}
            call.bind("delegate", call.args["delegate"]._replace(graph=self._graph))
        elif match := _CALL.fullmatch(line):
            self._call(match[2], match[3], match[1] or "")
        elif line.startswith("return "):
            self._graph.close([item for _, item in self._arguments(line.removeprefix("return "))])
            if self._graph is self.program.graph:
                self.program.user_outputs = list(range(len(self._graph.outputs)))
            else:
                self._graph.place_in(self.program.graph.output.previous)
                self._graph, self._values = self.program.graph, self._outer_values
        else:
            raise ValueError("it is no input, call or return")

    def _call(self, full_name: str, text: str, results: str) -> None:
        operator, arguments = operators.lookup(full_name), self._arguments(text)
        # A tensor is printed without its name, and so fills the next place for one.
        free = [each for each in operator.parameters if each.name not in dict(arguments)]
        for index, (name, argument) in enumerate(arguments):
            if not name and free:
                is_tensor = isinstance(argument, Value) and argument.is_tensor
                fits = (p for p in free if not is_tensor or p.kind.startswith("tensor"))
                free.remove(parameter := next(fits, free[0]))
                arguments[index] = (parameter.name, argument)
        outputs = self._define(results)
        name = outputs[0].name if outputs else operator.title
        node = make_node(name, operator, arguments, outputs, {})
        if operator.is_known and not node.operator.is_known:
            raise ValueError(f"the arguments do not fit {full_name}")
        if node.op is Op.SYM_SIZE and "dim" in node.args:
            node.output.size = node.input.shape[node.args["dim"]]
        self._graph.append(node)

    def _define(self, text: str) -> list[Value]:
        defined = []
        for name, dtype, shape, strides in _VALUE.findall(text):
            value = self._values[name] = Value(name)
            if dtype:
                extents, steps = (
                    tuple(map(self._sizes.parse, _items(part))) for part in (shape, strides)
                )
                value.type = TensorType(
                    dtypes.BY_NAME[dtype], extents, steps or dense_strides(extents)
                )
            self._graph.names.add(name)
            defined.append(value)
        return defined

    def _arguments(self, text: str) -> list[tuple[str, Any]]:
        found = []
        for name, argument in (_NAMED.findall(each)[0] for each in _items(text)):
            tree = ast.parse(argument.replace("%", "_"), mode="eval").body
            found.append((name, self._literal(tree)))
        return found

    def _literal(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Name(name):
                return self._values[name[1:]] if name.startswith("_") else _WORDS[name]
            case ast.List(items):
                return list(map(self._literal, items))
            case ast.UnaryOp(ast.USub(), operand):
                return -self._literal(operand)
        return ast.literal_eval(tree)
