import os
import shutil
from pathlib import Path

import pytest

CORPUS = Path(os.environ.get("EDGELINT_CORPUS", "corpus")).absolute()


@pytest.fixture
def corpus():
    return CORPUS


@pytest.fixture(autouse=True)
def _free_the_disk(project):
    """pytest keeps each test's folder, and these hold gigabytes."""
    yield
    shutil.rmtree(project)
