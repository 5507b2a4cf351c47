"""What there is to say of a model, beyond its findings, and how that differs between two."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from edgelint.results import Marks
from edgelint_passes.analysis import quantization
from edgelint_passes.analysis.kernels import cpu_operators
from edgelint_passes.analysis.softmax_guards import usual_nodes
from edgelint_passes.analysis.state import written_inputs
from edgelint_passes.ir import Model, Node, Op, Program
from edgelint_passes.phrases import in_bytes

Facts = dict[str, str]


def model_facts(model: Model) -> Facts:
    facts = {"format": model.container}
    if model.weight_bytes is not None:
        facts["weights"] = _size(model.weight_bytes - _tied_bytes(model))
    if model.delegate_bytes:
        facts["delegate data"] = _size(model.delegate_bytes)
    if external := model.external:
        held = f"{', '.join(external.files)}, {_size(external.file_bytes)}"
        facts["needs a .ptd"] = held if external.files else "none is beside it"
    facts["methods"] = ", ".join(program.name for program in model.programs) or "none"
    return facts


def _tied_bytes(model: Model) -> int:
    """The bytes that are counted more than once, because a tensor has several names."""
    places: Counter[tuple[object, int]] = Counter()
    for program in (program for program in model.programs if program.arena_bytes is None):
        for value in program.state:
            storage = program.weights.storage_of(value) or value
            places[(storage, value.type.offset), value.type.nbytes] += 1
    return sum(nbytes * (count - 1) for (_, nbytes), count in places.items())


def program_facts(program: Program) -> Facts:
    kinds = {n: f"the constant {text}" for n, text in program.literal_inputs.items()}
    kinds = dict(program.literal_inputs) if program.arena_bytes is not None else kinds
    for position, value in enumerate(program.user_inputs):
        if value and position not in kinds:
            kind = str(value.type) if value.is_tensor else f"a number, {value.size or 'any'}"
            kinds[position] = kind
    facts = {f"input {position}": kind for position, kind in sorted(kinds.items())}
    facts |= {f"{side} {n}": str(v.type) for side, n, v in program.boundary() if side == "output"}
    written = written_inputs(program.graph)
    mutable = (value for value in program.state if value.is_mutated or value in written)
    if state := sum(value.type.nbytes for value in mutable):
        facts["state"] = _size(state)
    if not program.is_lowered:
        return facts | {"operators": str(len(program.nodes))}
    backends = Counter(node.args["delegate"].backend for node in program.delegate_calls)
    facts["backends"] = ", ".join(sorted(backends)) or "none"
    facts["delegate calls"] = str(backends.total())
    facts["CPU operators"] = str(cpu_operators(usual_nodes(program)).total())
    return facts if program.arena_bytes is None else facts | {"arena": _size(program.arena_bytes)}


def _size(count: int) -> str:
    return in_bytes(count) + (f" ({count:,} bytes)" if count >= 1000 else "")


class Method(NamedTuple):
    facts: Facts
    operators: Counter[str]
    calls: Counter[str]  # by `Call.signature`
    edges: Counter[tuple[str, ...]]
    scales: list[tuple[float, int]]
    memory_plan: list[tuple[int, int]]
    nodes: list["Call"]


class Call(NamedTuple):
    name: str
    full_name: str
    module: str
    signature: str  # its operator, output types and literal arguments
    sources: tuple[str, ...]


class Outline(NamedTuple):
    """All that a comparison needs, so that the model need not stay open."""

    facts: Facts
    checksum: int | None
    methods: dict[str, Method]


def outline_of(model: Model) -> Outline:
    methods = {program.name: _method(program) for program in model.programs}
    return Outline(model_facts(model), model.weights_checksum, methods)


def _method(program: Program) -> Method:
    nodes, facts = program.nodes, program_facts(program)
    if program.is_getter:
        facts["value"] = ", ".join(map(repr, program.graph.outputs))[:80]
    # Views, moves and jumps of a .pte are no operators that a user would know.
    calls = [_call(node) for node in nodes if node.operator.namespace != "pte"]
    delegated = (inner for node in nodes for inner in node.delegated or ())
    activations = (node for node in delegated if node.op is Op.QUANTIZE)
    used = filter(None, map(quantization.parameters, (*nodes, *activations)))
    return Method(
        facts,
        Counter(call.full_name for call in calls),
        Counter(call.signature for call in calls),
        Counter(call.sources for call in calls),
        [using[:2] for using in used],
        [place[:2] for place in program.pte.places.values()] if program.pte else [],
        calls,
    )


def _call(node: Node) -> Call:
    name, types = node.operator.name, [str(value.type) for value in node.outputs]
    signature = repr((name, types, () if quantization.parameters(node) else node.literals))
    producers = (value.producer.operator.name if value.producer else "" for value in node.inputs)
    return Call(node.name, node.operator.full_name, node.module, signature, (name, *producers))


def differences(old: Outline, new: Outline) -> list[str]:
    lines = list(_changes(old.facts, new.facts))
    if not lines and old.checksum != new.checksum:
        lines.append("weights: the same size, with other contents")
    for name, counterpart, method in _pairs(old, new):
        changes = list(_method_changes(counterpart, method))
        lines += [f"method {name}", *(f"  {line}" for line in changes)] if changes else []
    return lines


def _pairs(old: Outline, new: Outline) -> Iterator[tuple[str, Method, Method]]:
    """Pairs the old and new methods by name, or regardless of it if each file has just one."""
    is_alone = len(old.methods) == len(new.methods) == 1
    for name, method in new.methods.items():
        if counterpart := next(iter(old.methods.values())) if is_alone else old.methods.get(name):
            yield name, counterpart, method


def marks_between(old: Outline, new: Outline) -> dict[str, Marks]:
    marks = {}
    for name, before, after in _pairs(old, new):
        nodes, modules = defaultdict(list), defaultdict(list)
        for call in _unmatched(after.nodes, before.nodes):
            nodes[call.full_name].append(call.name)
        for call in _unmatched(before.nodes, after.nodes):
            modules[call.full_name].append(call.module)
        marks[name] = Marks(dict(nodes), dict(modules))
    return marks


def _unmatched(calls: list[Call], others: list[Call]) -> list[Call]:
    """The calls with no counterpart in `others`. Those with the same producers pair up first."""
    for width in (5, 4):
        calls, others = _without(calls, others, width), _without(others, calls, width)
    return calls


def _without(calls: list[Call], others: list[Call], width: int) -> list[Call]:
    counts = Counter(call[1:width] for call in others)
    left = []
    for call in calls:
        counts[call[1:width]] -= 1
        left += [call] if counts[call[1:width]] < 0 else []
    return left


def _changes(old: Facts, new: Facts) -> Iterator[str]:
    for name in old | new:
        if old.get(name) != new.get(name):
            yield f"{name}: {old.get(name, 'none')} -> {new.get(name, 'none')}"


def _method_changes(old: Method, new: Method) -> Iterator[str]:
    yield from _changes(old.facts, new.facts)
    before, after = old.operators, new.operators
    for full_name in sorted(before | after):
        if change := after[full_name] - before[full_name]:
            yield f"{change:+5} {full_name} ({before[full_name]} -> {after[full_name]})"
    count = (new.calls - old.calls).total() or (new.edges - old.edges).total()
    if before == after and count:
        yield f"other shapes, arguments or inputs at {count} of the operators; see `edgelint show`"
    if len(old.scales) != len(new.scales):
        yield f"scales: {len(old.scales)} -> {len(new.scales)}"
    elif pairs := [(a, b) for a, b in zip(old.scales, new.scales, strict=True) if a != b]:
        first = " -> ".join(f"scale {scale:.6g}, zero point {zero}" for scale, zero in pairs[0])
        yield f"scales: {len(pairs)} of {len(new.scales)} changed, as in {first}"
    if before == after and old.memory_plan != new.memory_plan:
        moved = sum(a != b for a, b in zip(old.memory_plan, new.memory_plan, strict=False))
        yield f"memory plan: {moved} of {len(new.memory_plan)} tensors have another place"
