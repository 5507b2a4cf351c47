"""Whether a .pte can be turned back into an exported program, which is told without torch."""

from edgelint_passes.analysis.branches import LoopError, steps_of
from edgelint_passes.ir import Medium, Model, Node, Op, Operator, Program, operators, sizes
from edgelint_passes.lowering.kernels import functional_name
from edgelint_passes.lowering.releases import RELEASES

ARITHMETIC_OF_SIZES = frozenset(
    """
    add ceil eq floordiv ge gt le lt mod mul neg round sub sym_float sym_int sym_ite sym_max
    sym_min sym_not truediv trunc
    """.split()  # noqa: SIM905
)
_NO_KERNELS = (Op.ELIDED_VIEW, Op.POINTING_VIEW, Op.JUMP, Op.LABEL, Op.MOVE)
_WITHOUT_AN_OUT = ("copy_", "index_put_", "sym_size", "sym_numel", "_local_scalar_dense", "item")
_USUAL_LENGTH, _MAX_NAME = 32, 80


def why_not_recoverable(model: Model) -> str | None:
    """The first part of the file that cannot be rebuilt, or None."""
    if model.medium is not Medium.PTE:
        return "it is no .pte"
    if model.external and not model.external.files:
        return "its weights are in a .ptd file, and none is beside it"
    if model.external and model.external.faults:
        return f"its weight {model.external.faults[0]}"
    for method in model.programs:
        try:
            steps_of(method.graph)
        except LoopError:
            return f"{method.name[:_MAX_NAME]} has a loop"
        if part := next(filter(None, map(_unknown_part, method.graph)), None):
            return f"{method.name[:_MAX_NAME]} calls {part}"
    return None


def _unknown_part(node: Node) -> str | None:
    operator = node.operator
    if node.op is Op.DELEGATE:
        inner = node.delegated
        if inner and all(member.operator.is_known for member in inner):
            return None
        return f"{node.args['delegate'].backend[:_MAX_NAME]}, whose blob edgelint cannot read"
    is_arithmetic = (
        operator.namespace == "executorch_prim" and operator.title in ARITHMETIC_OF_SIZES
    )
    if node.op in _NO_KERNELS or is_arithmetic or operator_behind(operator):
        return None
    name = operator.runtime_name[:_MAX_NAME]
    is_torchs = operator.namespace == "aten"
    return (
        f"{name}, for which ExecuTorch has no kernel" if is_torchs else f"the custom kernel {name}"
    )


def operator_behind(kernel: Operator) -> Operator | None:
    """The operator of torch that one of ExecuTorch's own kernels computes."""
    name = functional_name(kernel.full_name, RELEASES[-1])
    if kernel.is_llm_kernel:
        name = f"llama.{kernel.title}.default"
    is_own = name != kernel.full_name or kernel.title in _WITHOUT_AN_OUT
    return operators.lookup(name) if is_own and kernel.is_known else None


def usual_lengths(method: Program) -> dict[int, int]:
    """A length to time the method at, by the upper bound of each dynamic sequence that it takes.

    Attention grows with the square of a length. At a bound of thousands it hides all other work.
    """
    inputs = (value for value in method.user_inputs if value and len(value.shape) <= 3)
    bounds = {sizes.largest(n) for value in inputs for n in value.shape if not isinstance(n, int)}
    results = (value for node in method.graph for value in node.outputs)
    shapes = {value.shape for value in results if not value.type.is_static}
    squares = {sizes.largest(shape[-1]) for shape in shapes if _ends_in_a_square(shape)}
    return {bound: _USUAL_LENGTH for bound in bounds & squares if bound > 2 * _USUAL_LENGTH}


def _ends_in_a_square(shape: tuple[sizes.Size, ...]) -> bool:
    return len(shape) > 2 and sizes.largest(shape[-1]) == sizes.largest(shape[-2])
