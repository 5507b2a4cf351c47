"""The helpers that run work in a forked process stop one that hangs."""

import os
import threading

import pytest

import forks
import probes.forks


@pytest.fixture(autouse=True)
def without_lowering(monkeypatch):
    monkeypatch.setattr(forks, "_warm", lambda: None)


@pytest.fixture
def pids(monkeypatch):
    """The ids of the processes that the test forks."""
    started, fork = [], os.fork

    def recording():
        started.append(fork())
        return started[-1]

    monkeypatch.setattr(os, "fork", recording)
    return started


def deadlock():
    threading.Event().wait()


def assert_gone(pids):
    (pid,) = pids
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_call_that_hangs_is_killed_and_fails_the_test(pids):
    with pytest.raises(pytest.fail.Exception, match=r"deadlock was killed after 0\.2 s"):
        forks.in_a_fork(deadlock, seconds=0.2)
    assert_gone(pids)


def test_a_call_that_ends_gives_its_result_or_its_error():
    assert forks.in_a_fork(divmod, 7, 2) == (3, 1)
    assert "ZeroDivisionError" in forks.in_a_fork(divmod, 7, 0)
    assert forks.in_a_fork(os._exit, 1) == "aborted"


def test_a_probe_that_hangs_is_killed_and_has_no_outcome(pids):
    def work(note):
        note(outcome="fails to lower")
        deadlock()

    assert probes.forks.in_a_fork(work, seconds=0.2) == {
        "error": "killed after 0.2 s of wall-clock time",
        probes.forks.TIMED_OUT: True,
    }
    assert_gone(pids)


def test_a_probe_that_ends_gives_what_it_noted():
    found = probes.forks.in_a_fork(lambda note: note(outcome="runs"))
    assert found == {"log": "", "outcome": "runs"}
