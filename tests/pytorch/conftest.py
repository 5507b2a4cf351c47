import pytest

from edgelint.child.client import Worker
from edgelint.run.runner import Runner


@pytest.fixture(scope="session")
def _worker():
    worker = Worker()
    yield worker
    worker.close()


@pytest.fixture
def shared_worker(_worker, monkeypatch):
    """One child for all the tests, which would otherwise each wait for torch to load."""
    monkeypatch.setattr(Runner, "_worker", _worker)
