from collections.abc import Iterable, Iterator

from edgelint_passes.ir.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from edgelint_passes.ir.graph import Role
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import warning
from edgelint_passes.wording import counted


class NonFiniteWeight(Rule):
    """A weight that holds NaN or infinity, as after training that diverged or a cast to float16.

    It reads every weight, so it runs only when it is selected by its name:

        edgelint --extend-select non-finite-weight

    Masks hold -inf on purpose, so outside a parameter that does not count.
    """

    name = "non-finite-weight"
    usual = Variant(warning("every result that depends on it is NaN or infinite"))
    costs_time = False
    is_opt_in = True
    advice = "export from a checkpoint that is finite, in a dtype that holds its values"

    def check_program(self, graph: Context) -> Iterator[Match]:
        program = graph.program
        for value in (*program.state, *program.delegate_weights):
            if value.dtype not in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64) or value.is_literal:
                continue
            nans, highs, lows = _count(program.weights.chunks(value), value.dtype)
            infinite = highs + (lows if value.role is Role.PARAMETER else 0)
            if nans or infinite:
                subject = value.state_name or f"a weight of {value.type}"
                kinds = [
                    counted(n, noun)
                    for n, noun in ((nans, "NaN"), (infinite, "infinite number"))
                    if n
                ]
                message = f"{subject} holds {' and '.join(kinds)}"
                yield self.match(value.readers[:1], message, topic=subject)


def _count(chunks: Iterable[bytes], dtype: DType) -> tuple[int, int, int]:
    import numpy as np

    nans = highs = lows = 0
    for chunk in chunks:
        count = len(chunk) * 8 // dtype.bits
        if dtype is BFLOAT16:  # the upper half of a float32
            numbers = (np.frombuffer(chunk, "<u2", count).astype("<u4") << 16).view("<f4")
        else:
            numbers = np.frombuffer(chunk, dtype.name, count)
        odd = numbers[~np.isfinite(numbers)]
        nans, highs, lows = (
            nans + int(np.isnan(odd).sum()),
            highs + int((odd > 0).sum()),
            lows + int((odd < 0).sum()),
        )
    return nans, highs, lows
