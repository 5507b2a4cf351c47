"""Recurrent layers, which torch unrolls step by step."""

from collections.abc import Callable, Sequence

from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import Node, Value, sizes
from edgelint_passes.lowering.decompositions.registry import Decompositions, Results

decomposes = Decompositions()
State = list[Value]
# Takes one step's projected input, the state and the hidden weights, and returns the next state.
Cell = Callable[[Value, State, Sequence[Value | None], Builder], State]


def _lstm_cell(
    given: Value, state: State, weights: Sequence[Value | None], build: Builder
) -> State:
    gates = build.add(_linear(state[0], weights, build), given)
    names = ("sigmoid", "sigmoid", "tanh", "sigmoid")
    in_gate, forget, new, out_gate = map(build.pointwise, names, _chunks(gates, 4, build))
    memory = build.add(build.mul(forget, state[1]), build.mul(in_gate, new))
    hidden = build.mul(out_gate, build.pointwise("tanh", memory))
    return [_linear(hidden, [weights[2], None], build) if weights[2:] else hidden, memory]


def _gru_cell(given: Value, state: State, weights: Sequence[Value | None], build: Builder) -> State:
    outer, inner = _chunks(given, 3, build), _chunks(_linear(state[0], weights, build), 3, build)
    reset, kept = (build.pointwise("sigmoid", build.add(inner[n], outer[n])) for n in (0, 1))
    new = build.pointwise("tanh", build.add(outer[2], build.mul(inner[2], reset)))
    return [build.add(build.mul(build.sub(state[0], new), kept), new)]


def _plain_cell(activation: str) -> Cell:
    def cell(given: Value, state: State, weights: Sequence[Value | None], build: Builder) -> State:
        return [build.pointwise(activation, build.add(_linear(state[0], weights, build), given))]

    return cell


_CELLS: dict[str, Cell] = {"lstm": _lstm_cell, "gru": _gru_cell}
_CELLS |= {f"rnn_{name}": _plain_cell(name) for name in ("tanh", "relu")}


def _linear(x: Value, weights: Sequence[Value | None], build: Builder) -> Value:
    assert weights[0]
    return build.linear(x, weights[0], weights[1])


def _chunks(x: Value, count: int, build: Builder) -> list[Value]:
    return build.split(x, [sizes.example(x.shape[-1]) // count] * count, len(x.shape) - 1)


@decomposes("lstm.input gru.input rnn_tanh.input rnn_relu.input")
def recurrent(node: Node, build: Builder) -> Results:
    args, cell = node.args, _CELLS[node.operator.title]
    starts = args["hx"] if type(args["hx"]) is list else [args["hx"]]
    states = [list(tensors) for tensors in zip(*(build.unbind(x, 0) for x in starts), strict=True)]
    x = build.transpose(node.input, 0, 1) if args["batch_first"] else node.input
    directions, count = 1 + args["bidirectional"], len(args["params"]) // len(states)
    build.unrolled(x.shape[0] * len(states))
    for layer in range(args["num_layers"]):
        passes: list[Value] = []
        for number in range(layer * directions, (layer + 1) * directions):
            first, hidden, *rest = args["params"][number * count : (number + 1) * count]
            biases, projection = (rest[:2], rest[2:]) if args["has_biases"] else ([None] * 2, rest)
            state = [build.unsqueeze(tensor, 0) for tensor in states[number]]
            projected, results = build.linear(x, first, biases[0]), []
            projected = build.op("flip", projected.type, projected, [0]) if passes else projected
            for given in build.unbind(projected, 0):
                state = cell(given, state, [hidden, biases[1], *projection], build)
                results.append(state[0])
            states[number] = [build.squeeze(tensor, 0) for tensor in state]
            passes.append(build.cat(results[::-1] if passes else results, 0))
        x = build.cat(passes, 2) if passes[1:] else passes[0]
    x = build.transpose(x, 0, 1) if args["batch_first"] else x
    return [x, *(build.stack(tensors, 0) for tensors in zip(*states, strict=True))]


@decomposes("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
def one_step(node: Node, build: Builder) -> Results:
    args, cell = node.args, _CELLS[node.operator.title.removesuffix("_cell")]
    state = args["hx"] if type(args["hx"]) is list else [args["hx"]]
    given = build.linear(node.input, args["w_ih"], args["b_ih"])
    return cell(given, state, [args["w_hh"], args["b_hh"]], build)
