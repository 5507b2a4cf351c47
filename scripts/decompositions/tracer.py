"""Runs one call through the decompositions that ExecuTorch's `to_edge` applies."""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from decompositions.calls import Call, copied, tensors_in

aten = torch.ops.aten
_DECOMPOSITIONS = torch._decomp._core_aten_decompositions_post_autograd()
_DECOMPOSITIONS |= torch._decomp.get_decompositions([aten.linalg_vector_norm.default])


class Source(NamedTuple):
    """A tensor: `$name` for an argument of the call, and `%N` for the Nth that a step makes."""

    name: str
    tensor: Any


class Step(NamedTuple):
    operator: Any
    args: dict[str, Any]  # with a Source for each tensor
    results: list[Source]


class Trace(NamedTuple):
    call: Call
    steps: list[Step]
    returned: list[Source]

    @property
    def outline(self) -> tuple[str, ...]:
        """A key that is equal for two traces with the same operators, wired alike."""
        wires = (
            f"{step.operator}({' '.join(source.name for source in sources_in(step.args))})"
            for step in self.steps
        )
        return (*wires, *(source.name for source in self.returned))


def sources_in(tree: Any) -> list[Source]:
    leaves = pytree.tree_leaves(tree, is_leaf=lambda item: isinstance(item, Source))
    return [leaf for leaf in leaves if isinstance(leaf, Source)]


def traced(call: Call) -> Trace:
    call = call._replace(args=copied(call.args), kwargs=copied(call.kwargs))
    tracer = _Tracer(call)
    with torch.no_grad(), enable_python_dispatcher(), tracer:
        results = call.operator(*call.args, **call.kwargs)
    returned = list(map(tracer.source_of, tensors_in(results)))
    return _without_dead_steps(Trace(call, tracer.steps, returned))


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, call: Call) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self._sources: dict[int, Source] = {}
        self._alive: list[Any] = []  # so that no id is used twice
        for name, argument in call.named().items():
            for place, tensor in enumerate(tensors_in(argument)):
                self._name(tensor, f"${name}" if tensor is argument else f"${name}.{place}")

    def source_of(self, tensor: Any) -> Source:
        return self._sources.get(id(tensor)) or Source("constant", tensor)

    def _name(self, tensor: Any, name: str) -> Source:
        self._alive.append(tensor)
        self._sources[id(tensor)] = source = Source(name, tensor)
        return source

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        call = Call(function, args, kwargs or {})
        if function is aten.detach.default and self.steps:
            return args[0]  # torch detaches a new tensor to wrap it for Python
        if functional := _functional_variant(function):
            return self._without_writing(call, functional)
        with self:
            decompose = _DECOMPOSITIONS.get(function, function.decompose)
            found = decompose(*args, **call.kwargs)
        if found is not NotImplemented:
            return found
        given = pytree.tree_map_only(torch.Tensor, self.source_of, call.named())
        found = function(*args, **call.kwargs)
        made = [self._name(x, f"{len(self.steps)}.{n}") for n, x in enumerate(tensors_in(found))]
        self.steps.append(Step(function, given, made))
        return found

    def _without_writing(self, call: Call, functional: Any) -> Any:
        """Traces an in-place or out call as its functional variant.

        A write through a view is not tracked, so the trace may lack some copies.
        """
        named = call.with_defaults() if call.operator is aten.bernoulli_.float else call.named()
        outs = [argument.name for argument in call.operator._schema.arguments if argument.is_out]
        written = [named.pop(name) for name in outs] or [call.args[0]]
        with self:
            results = tensors_in(functional(**named))
        for old, new in zip(written, results, strict=False):
            copy = new.clone()
            (old if old.shape == new.shape else old.resize_(new.shape)).copy_(copy)
            self._name(old, self.source_of(new).name)
        return written[0] if len(written) == 1 else tuple(written)


@cache
def _functional_variant(function: Any) -> Any:
    """The overload that writes to no argument: `add` for `add_` and for `add.out`."""
    if not function._schema.is_mutable:
        return None
    name = function.overloadpacket.__name__
    packet = getattr(aten, name if name.endswith("__") else name.removesuffix("_"), None)
    wanted = {a.name: str(a.type) for a in function._schema.arguments if not a.is_out}
    for overload in packet.op_overloads() if packet else ():
        schema = overload._schema
        offered = {argument.name: str(argument.type) for argument in schema.arguments}
        rest = (argument for argument in schema.arguments if argument.name not in wanted)
        is_complete = all(argument.has_default_value() for argument in rest)
        if not schema.is_mutable and wanted.items() <= offered.items() and is_complete:
            return overload
    return None


def _without_dead_steps(trace: Trace) -> Trace:
    """Drops the steps that nothing needs, and numbers the results of the rest."""
    needed, kept = {source.name for source in trace.returned}, list[Step]()
    for step in reversed(trace.steps):
        is_a_check = not step.operator._schema.returns and "metadata" not in str(step.operator)
        if is_a_check or any(source.name in needed for source in step.results):
            needed.update(source.name for source in sources_in(step.args))
            kept.insert(0, step)
    numbers = {s.name: f"%{n}" for n, s in enumerate(s for step in kept for s in step.results)}

    def renamed(tree: Any) -> Any:
        return pytree.tree_map_only(
            Source,
            lambda source: source._replace(name=numbers.get(source.name, source.name)),
            tree,
            is_leaf=lambda item: isinstance(item, Source),
        )

    steps = [Step(step.operator, renamed(step.args), renamed(step.results)) for step in kept]
    return Trace(trace.call, steps, renamed(trace.returned))
