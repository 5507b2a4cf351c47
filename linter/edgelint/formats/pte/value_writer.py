"""Brings the table of values of one method up to date with its graph and its memory plan."""

from collections.abc import Callable, Iterable
from typing import Any

from edgelint.formats.flat_writer import Draft
from edgelint.formats.pte import schema
from edgelint.formats.pte.values import MEMORY_FORMATS
from edgelint_passes.ir import DType, Value, sizes
from edgelint_passes.ir.pte_method import Place, PteMethod
from edgelint_passes.ir.scalar_types import number_of
from edgelint_passes.memory.planner import Memory

_REFERRING = (schema.IntList, schema.TensorList, schema.OptionalTensorList)


class ValueTable:
    """A method's values. Entries are only added, until `compact` drops the unused ones."""

    def __init__(
        self, entries: list[Draft], pte: PteMethod, buffer_of: Callable[[Value], int]
    ) -> None:
        self.entries, self._slots, self._buffer_of = entries, dict(pte.slots), buffer_of

    def slot_of(self, argument: Any, kind: str = "", old: int | None = None) -> int:
        """The argument's index, added if new. `kind` is its parameter's, `old` its former index."""
        if isinstance(argument, Value):
            if argument not in self._slots:
                self._slots[argument] = self._add(self._tensor(argument))
            return self._slots[argument]
        if not isinstance(argument, list):
            return self._add(literal(argument, kind))
        form = schema.TensorList if kind.startswith("tensors") else schema.IntList
        if old is not None and self.entries[old]["val"].kind in _REFERRING:
            form = self.entries[old]["val"].kind
        items = [-1 if item is None else self.slot_of(item) for item in argument]
        return self._add(Draft(form, items=items))

    def share(self, result: Value, overwritten: Value) -> None:
        self._slots[result] = self.slot_of(overwritten)

    def update(self, values: Iterable[Value], memory: Memory) -> None:
        for value in (value for value in values if value.is_tensor):
            entry = self.entries[self.slot_of(value)]["val"]
            if value.dtype.bits and entry.get("scalar_type", 0) != number_of(value.dtype):
                entry["scalar_type"] = number_of(value.dtype)
            entry.pop("allocation_info", None)
            if place := memory.place_of(value):
                entry["allocation_info"] = allocation(place)

    def compact(self, named: Iterable[int]) -> dict[int, int]:
        """Keeps only the `named` entries and their items, and returns the new index of each."""
        kept = set(named)
        lists = [self.entries[index]["val"] for index in sorted(kept)]
        lists = [entry for entry in lists if entry.kind in _REFERRING]
        kept.update(item for entry in lists for item in entry.get("items", ()) if item >= 0)
        numbers = {old: new for new, old in enumerate(sorted(kept))}
        for entry in lists:
            entry["items"] = [numbers.get(item, item) for item in entry.get("items", ())]
        self.entries[:] = [self.entries[old] for old in numbers]
        return numbers

    def _add(self, member: Draft) -> int:
        self.entries.append(Draft(schema.EValue, val=member))
        return len(self.entries) - 1

    def _tensor(self, value: Value) -> Draft:
        return Draft(
            schema.Tensor,
            sizes=list(map(sizes.largest, value.shape)),
            dim_order=value.type.dim_order,
            data_buffer_idx=self._buffer_of(value) if value.recipe else 0,
            shape_dynamism=int(not value.type.is_static),
        )


def allocation(place: Place) -> Draft:
    high, low = divmod(place.offset, 2**32)
    fields = {"memory_id": place.arena, "memory_offset_low": low, "memory_offset_high": high}
    return Draft(schema.AllocationDetails, **{name: n for name, n in fields.items() if n})


def literal(argument: Any, kind: str = "") -> Draft:
    match argument:
        case None:
            return Draft(schema.Null)
        case bool():
            return Draft(schema.Bool, bool_val=argument)
        case DType():
            return Draft(schema.Int, int_val=number_of(argument))
        case str() if kind.startswith("memory_format"):
            return Draft(schema.Int, int_val=MEMORY_FORMATS.index(argument))
        case str():
            return Draft(schema.String, string_val=argument.encode())
        case int() if not kind.startswith("float"):
            return Draft(schema.Int, int_val=argument)
    return Draft(schema.Double, double_val=float(argument))
