from array import array
from collections import Counter
from collections.abc import Iterable, Iterator

from edgelint_passes.ir import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType, Role
from edgelint_passes.phrases import counted
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import warning

# The unsigned integer that is as wide as each dtype, and the bits of its infinity.
_INFINITIES = {
    FLOAT16: ("H", 0x7C00),
    BFLOAT16: ("H", 0x7F80),
    FLOAT32: ("I", 0x7F80_0000),
    FLOAT64: ("Q", 0x7FF0 << 48),
}


class NonFiniteWeight(Rule):
    """A weight that holds NaN or infinity, as after training that diverged or a cast to float16.

    It reads every weight, so it runs only when it is selected by its name:

        edgelint --extend-select non-finite-weight

    Masks hold -inf on purpose, so outside a parameter that does not count.
    """

    name = "non-finite-weight"
    usual = Variant(warning("every result that depends on it is NaN or infinite"))
    impact = Impact.OTHER
    advice = "export from a checkpoint that is finite, in a dtype that holds its values"

    def check_program(self, graph: Context) -> Iterator[Match]:
        program = graph.program
        for value in (*program.state, *program.delegate_weights):
            if value.dtype not in _INFINITIES or (value.is_literal and not program.pte):
                continue
            nans, highs, lows = _count(program.weights.chunks(value), value.dtype)
            infinite = highs + (lows if value.role is Role.PARAMETER else 0)
            if nans or infinite:
                subject = value.state_name or f"a weight of {value.type}"
                counts = ((nans, "NaN"), (infinite, "infinite number"))
                kinds = [counted(count, noun) for count, noun in counts if count]
                message = f"{subject} holds {' and '.join(kinds)}"
                yield self.match(value.readers[:1], message, topic=subject)


def _count(chunks: Iterable[bytes], dtype: DType) -> tuple[int, int, int]:
    """Counts NaNs, +inf and -inf."""
    width, (code, infinity) = dtype.bits // 8, _INFINITIES[dtype]
    sign, top = 1 << dtype.bits - 1, infinity >> dtype.bits - 8
    # These have every bit of the exponent set, so the top byte alone rules out most finite numbers.
    usual = bytes(byte for byte in range(256) if byte & top != top)
    seen: Counter[int] = Counter()
    for chunk in chunks:
        if chunk[width - 1 :: width].translate(None, usual):
            numbers = array(code, chunk[: len(chunk) // width * width])
            seen.update(bits for bits in numbers if bits & infinity == infinity)
    highs, lows = seen.pop(infinity, 0), seen.pop(sign | infinity, 0)
    return seen.total(), highs, lows
