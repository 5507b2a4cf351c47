"""Random programs that are lowered, recovered, lowered again and run."""

import pytest

from forks import in_a_fork
from helpers import seeds
from random_lowerings import calls_of_a_stock_file
from recovered_files import assert_same_results, delegate_calls, lowered_again, recovered


def round_trip(calls):
    target = "xnnpack" if delegate_calls("stock.pte") else "portable"
    programs = recovered()
    if len(programs) == 1:
        programs = {calls[0][0]: programs["model"]}
    assert_same_results(lowered_again(programs, target), calls * 2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", sorted({*seeds(12, share=1 / 10), 331}))  # which casts a transpose
def test_a_recovered_program_gives_the_results_of_its_file(seed):
    assert in_a_fork(round_trip, calls_of_a_stock_file(seed)) is None
