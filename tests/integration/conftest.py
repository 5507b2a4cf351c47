import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from helpers import ROOT, edgelint, git, tool


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """The working tree, as a repository that can be cloned."""
    folder = tmp_path_factory.mktemp("edgelint")
    listed = subprocess.run(
        ["git", "ls-files", "-co", "--exclude-standard"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    for name in listed.stdout.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    (
        git("init", cwd=folder),
        git("add", ".", cwd=folder),
        git("commit", "-m", "Snapshot", cwd=folder),
    )
    return folder


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("google-chrome") or tool("chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """No page may fail, ask the network for anything, or open a dialog."""
    page, troubles = browser.new_page(viewport={"width": 1366, "height": 768}), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: troubles.append(dialog))
    page.on("console", lambda message: troubles.append(message.text))
    page.on(
        "request", lambda request: request.url.endswith("/page.html") or troubles.append(request)
    )

    def open_page(*arguments):
        edgelint(*arguments, "--output-format", "html", "--output-file", "page.html")
        page.goto(Path("page.html").absolute().as_uri())
        return page

    yield open_page
    page.close()
    assert troubles == []
