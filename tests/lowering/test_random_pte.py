"""Random programs, really lowered: the stock .pte beside the fixed one."""

from pathlib import Path

import pytest

from forks import in_a_fork
from helpers import FIX, report, seeds
from pte_files import assert_promises_hold, fixed_copy
from random_lowerings import calls_of_a_stock_file


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(24, share=1 / 40))
def test_a_fixed_file_gives_the_same_bits(seed):
    calls = calls_of_a_stock_file(seed)
    stock, known, unknown = Path("stock.pte").read_bytes(), b"XnnpackBackend", b"MysteryBackend"
    if seed % 2:  # then the writer has to guess which arguments a delegate writes
        Path("fixed.pte").write_bytes(stock.replace(known, unknown))
        report("fixed.pte", *FIX)
        Path("fixed.pte").write_bytes(Path("fixed.pte").read_bytes().replace(unknown, known))
    else:
        fixed_copy()
    assert in_a_fork(assert_promises_hold, *calls) is None
