import gc
import logging
import os
import shutil

import pytest

from edgelint.run import progress
from edgelint.run.runner import Runner
from edgelint.worker.client import Worker
from helpers import DATA

# Only tests/base and tests/text run without ExecuTorch. The others then fail to be collected.
collect_ignore = [] if os.environ.get("EDGELINT_CORPUS") else ["corpus"]

os.environ["EDGELINT_NO_CACHE"] = "1"  # tests swap rules under one file
progress.LOG_PATIENCE_SECONDS = 1e6  # what a test finds on stderr may not depend on its speed
logging.disable(logging.WARNING)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the models are tiny, and the tests run side by side


def pytest_collection_finish():
    """Searching all of torch's objects for cycles took a fifth of the time."""
    gc.freeze()
    gc.set_threshold(200_000)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test works in an empty repository of its own."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def model(project):
    """A model with a clone on line 11 of models/net.py, a cast chain on 12 and a pad on 13."""
    return shutil.copyfile(DATA / "torch-2.13.pt2", project / "model.pt2").relative_to(project)


@pytest.fixture
def source(project):
    (project / "models").mkdir()
    return shutil.copyfile(DATA / "net.py", project / "models/net.py")


@pytest.fixture(scope="session")
def _worker():
    worker = Worker()
    yield worker
    worker.close()


@pytest.fixture
def shared_worker(_worker, monkeypatch):
    """One worker for all the tests, which would otherwise each wait for torch to load."""
    monkeypatch.setattr(Runner, "_worker", _worker)
