from collections.abc import Iterator, Sequence

from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.ir.model import Delegate, Port
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.phrases import counted
from edgelint_passes.rules.rule import Context, Match, Rule, Variant
from edgelint_passes.targets.costs import error


class DelegateIoMismatch(Rule):
    """A delegate call whose tensors are not of the dtype or size that it was compiled for.

    It happens when inputs and outputs are retagged as quantized after lowering, and the call's
    `meta["spec"]` is not rebuilt: the runtime then plans a float buffer for integers, or the
    reverse.

    A lowered program records what every delegate expects. A .pte has only each backend's own blob,
    and of those edgelint reads XNNPACK's. Sizes are compared where they are static.
    """

    name = "delegate-io-mismatch"
    usual = Variant(
        error("the delegate reads or writes its buffer as something else"),
        outcome=Outcome.WRONG_RESULTS,
    )
    roots = (Op.DELEGATE,)
    advice = "lower it again, and change its I/O only with edgelint.pytorch.quantized_io_pass()"

    def check(self, node: Node, graph: Context) -> Match | None:
        delegate: Delegate = node.args["delegate"]
        faults = [
            *_faults("input", delegate.inputs, node.inputs),
            *_faults("output", delegate.outputs, node.outputs),
        ]
        return self.match(node, f"{delegate.backend} {faults[0]}") if faults else None


def _faults(side: str, ports: Sequence[Port] | None, values: list[Value]) -> Iterator[str]:
    tensors = [value for value in values if value.is_tensor]
    if ports is None or len(ports) != len(tensors):
        return
    for position, (port, tensor) in enumerate(zip(ports, tensors, strict=True)):
        if port.dtype and port.dtype is not tensor.dtype:
            yield f"expects {port.dtype} as {side} {position}, and the tensor is {tensor.type}"
        elif port.numel and tensor.type.is_static and port.numel != tensor.type.numel:
            elements = counted(port.numel, "element")
            yield f"expects {elements} as {side} {position}, and the tensor is {tensor.type}"
