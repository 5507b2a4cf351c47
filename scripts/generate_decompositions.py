"""Write lowering/tables/decompositions.txt from the installed torch's own decompositions.

Each operator is traced on PyTorch's operator samples, and its commonest expansion is kept.
lowering/decompositions/table.py says how to read a line.
"""

import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from decompositions import calls
from decompositions.nodes import literal
from decompositions.tracer import Source, Step, Trace, sources_in, traced
from edgelint_passes.ir import DType, operators
from edgelint_passes.lowering.decompositions import table
from edgelint_passes.lowering.decompositions.catalogue import FUNCTIONS

_NOT_ARGUMENTS = ("device", "layout", "pin_memory")
_VARIES = object()


def is_rare(step: Step) -> bool:
    """Whether the step is outside core ATen, and so may keep a model from lowering."""
    tags = set(step.operator.tags)
    return not (step.operator.is_view or tags & {torch.Tag.core, torch.Tag.view_copy})


def encoded(argument: Any, dtype: Any) -> Any:
    if isinstance(argument, Source):
        return argument.name if argument.name != "constant" else f"#{_dtype(argument, dtype)}"
    if isinstance(argument, list | tuple):
        return [encoded(item, dtype) for item in argument]
    plain = literal(argument)
    return f"@{'=' if argument is dtype else plain}" if isinstance(plain, DType) else plain


def _dtype(source: Source, dtype: Any) -> str:
    return "=" if source.tensor.dtype is dtype else str(literal(source.tensor.dtype))


def _agreed(candidates: Iterable[Sequence[Any]]) -> Any:
    """The first candidate that all the traces share, or `_VARIES` if there is none."""
    first, *others = candidates
    return next(
        (candidate for candidate in first if all(candidate in other for other in others)), _VARIES
    )


class Expansion:
    """Builds an operator's line of the table from traces that have the same outline."""

    def __init__(self, traces: list[Trace], dtype: Any) -> None:
        self._traces, self._dtype = traces, dtype

    def line(self) -> dict[str, Any]:
        first = self._traces[0]
        return {
            "steps": list(map(self._step, range(len(first.steps)))),
            "returns": encoded(first.returned, self._dtype),
        }

    def _step(self, number: int) -> list[Any]:
        step = self._traces[0].steps[number]
        names = dict.fromkeys(name for trace in self._traces for name in trace.steps[number].args)
        args = {name: self._argument(number, name) for name in names if name not in _NOT_ARGUMENTS}
        shapes = [self._shape(number, place) for place in range(len(step.results))]
        example = {name: encoded(argument, self._dtype) for name, argument in step.args.items()}
        known = {n: example.get(n, _VARIES) if a is _VARIES else a for n, a in args.items()}
        results = [
            [self._result_dtype(number, place), None if shape is _VARIES else shape]
            for place, shape in enumerate(shapes)
        ]
        line = [str(step.operator), {n: a for n, a in known.items() if a is not _VARIES}, results]
        return [*line, table.ROUGH] if _VARIES in (*args.values(), *shapes) else line

    def _argument(self, number: int, name: str) -> Any:
        def candidates(trace: Trace) -> list[Any]:
            step = trace.steps[number]
            own = calls.Call(step.operator, (), step.args).with_defaults()[name]
            given = trace.call.with_defaults()
            plain = (key for key, argument in given.items() if not calls.tensors_in(argument))
            copies = [f"${key}" for key in plain if not sources_in(own) and given[key] == own]
            # A parameter of the same name is passed on, also where every sample gives it one value.
            ranked = [reference for reference in copies if reference == f"${name}"]
            return [*ranked, encoded(own, self._dtype), *copies]

        return _agreed(map(candidates, self._traces))

    def _result_dtype(self, number: int, place: int) -> str:
        def candidates(trace: Trace) -> list[str]:
            result = trace.steps[number].results[place]
            alike = (name for name, x in _tensors(trace, number) if x.dtype is result.tensor.dtype)
            return [_dtype(result, self._dtype), *alike]

        found = _agreed(map(candidates, self._traces))
        return str(candidates(self._traces[0])[0] if found is _VARIES else found)

    def _shape(self, number: int, place: int) -> Any:
        def candidates(trace: Trace) -> list[Any]:
            shape = trace.steps[number].results[place].tensor.shape
            alike = [name for name, x in _tensors(trace, number) if x.shape == shape]
            return [*alike, *([] if shape else [[]])]

        return _agreed(map(candidates, self._traces))


def _tensors(trace: Trace, number: int) -> Iterator[tuple[str, Any]]:
    """The tensors whose type a step may refer to: its inputs, and the call's inputs and results."""
    yield from (
        source for source in sources_in(trace.steps[number].args) if source.name != "constant"
    )
    yield from ((f">{n}", source.tensor) for n, source in enumerate(trace.returned))
    yield from ((f"${n}", x) for n, x in trace.call.named().items() if torch.is_tensor(x))


def _is_typical(trace: Trace, dtype: Any) -> bool:
    tensors = calls.tensors_in(trace.call.named())
    return all(x.dtype is dtype and x.dim() for x in tensors[:1])


def line_for(samples: list[calls.Call], dtype: Any) -> dict[str, Any] | None:
    """An operator's line of the table, or None if it has no decomposition or no sample traces."""
    traces = []
    for call in samples:
        with suppress(RuntimeError, AssertionError):
            traces.append(traced(call))
    if all([s.operator for s in trace.steps] == [trace.call.operator] for trace in traces):
        could = traces and "decomposes" in operators.lookup(str(samples[0].operator)).flags
        return {table.WHOLE: True} if could else None
    ordinary = [trace for trace in traces if not any(map(is_rare, trace.steps))] or traces
    typical = [trace for trace in ordinary if _is_typical(trace, dtype)] or ordinary
    busy = [trace for trace in typical if trace.steps] or typical
    ((outline, _),) = Counter(trace.outline for trace in busy).most_common(1)
    line = Expansion([trace for trace in typical if trace.outline == outline], dtype).line()
    rare = {str(step.operator) for trace in traces for step in trace.steps if is_rare(step)}
    line |= {"varies": True} if any(trace.outline != outline for trace in typical) else {}
    return line | ({"may need": sorted(rare)} if len(ordinary) < len(traces) else {})


def lines() -> Iterator[str]:
    found: dict[str, dict[str, Any]] = {}
    for name in table.DTYPES:
        dtype = getattr(torch, name)
        for full_name, samples in calls.calls_by_operator(dtype).items():
            operator = operators.lookup(full_name)
            is_wanted = operator.is_known and not operator.writes and full_name not in FUNCTIONS
            given = (calls.tensors_in(call.named())[:1] for call in samples)
            is_new = full_name not in found or any(
                x.dtype is dtype for tensors in given for x in tensors
            )
            if is_wanted and is_new and (line := line_for(samples, dtype)):
                earlier = found.setdefault(full_name, {})
                if not earlier or _outline(line) != _outline(next(iter(earlier.values()))):
                    earlier[name if earlier else ""] = line
    for full_name, by_dtype in sorted(found.items()):
        for name, line in by_dtype.items():
            yield f"{full_name} {name}".strip() + f"\t{json.dumps(line, separators=(',', ':'))}"


def _outline(line: dict[str, Any]) -> list[Any]:
    return [(step[0], [dtype for dtype, _ in step[2]]) for step in line.get("steps", ())]


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    torch.set_num_threads(1)
    text = "\n".join(["# Written by scripts/generate_decompositions.py", *lines(), ""])
    Path(table.TABLE.path).write_text(text.replace('"aten.', '"'), newline="\n")
