"""Parses a program's JSON lazily, for a check, which writes nothing back.

As Python objects, the JSON of a graph takes three times the memory of the graph itself.
"""

from collections.abc import Iterator
from typing import Any, TypedDict

import msgspec
from msgspec import Raw


class _Graph(TypedDict, total=False):
    inputs: Any
    outputs: Any
    nodes: list[Raw]
    tensor_values: dict[str, Raw]
    sym_int_values: Any


class _Module(TypedDict, total=False):
    graph: _Graph
    signature: Any
    module_call_graph: Any


class _Document(TypedDict, total=False):
    graph_module: _Module
    range_constraints: Any
    schema_version: Any
    verifiers: Any
    dialect: Any


_BARE, _QUOTED = b'"as_float": -Infinity', b'"as_float": "-Infinity"'
_DOCUMENT, _ANYTHING = msgspec.json.Decoder(_Document), msgspec.json.Decoder()


class Undecoded:
    """Nodes that are decoded one at a time."""

    def __init__(self, items: list[Raw]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        self._items.reverse()
        while self._items:
            yield _ANYTHING.decode(self._items.pop())


def parse_lazily(text: bytes) -> Any:
    """Parses all but the nodes and tensor types. Raises ValueError for JSON of an unusual form."""
    # exir.save writes -Infinity without quotes, as Python's own parser allows.
    document: Any = _DOCUMENT.decode(text.replace(_BARE, _QUOTED))
    graph = document.get("graph_module", {}).get("graph", {})
    if "nodes" in graph:
        graph["nodes"] = Undecoded(graph["nodes"])
    return document


def decoded(raw: bytes) -> Any:
    return _ANYTHING.decode(raw)
