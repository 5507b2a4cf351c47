"""Runs git in one repository."""

import os
import subprocess
from collections.abc import Mapping
from typing import IO

from edgelint.disk import paths
from edgelint.errors import EdgelintError, describe

# A hook sets these for its own repository, and they would be wrong in a submodule.
_OF_THE_CALLER = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


class Git:
    def __init__(self, root: str) -> None:
        self.root = root

    def __call__(
        self, *arguments: str, out: IO[bytes] | None = None, variables: Mapping[str, str] = {}
    ) -> str:
        """Runs git and returns its output. Raises EdgelintError with git's own message."""
        own = {name: text for name, text in os.environ.items() if name not in _OF_THE_CALLER}
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                env={**own, **variables, "GIT_TERMINAL_PROMPT": "0"},
                stdout=out or subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise EdgelintError(f"git cannot be run: {describe(error)}") from None
        if done.returncode:
            cause = os.fsdecode(done.stderr).strip().partition("\n")[0]
            raise GitError(f"git {arguments[0]} failed: {cause}")
        return os.fsdecode(done.stdout or b"")

    def answer(self, *arguments: str) -> str | None:
        """Runs git and returns its stripped output, or None if it exits with an error."""
        try:
            return self(*arguments).strip()
        except GitError:
            return None

    def commit(self, name: str) -> str | None:
        revision = f"{name}^{{commit}}"
        return self.answer("rev-parse", "--verify", "--quiet", "--end-of-options", revision)

    def merge_base(self, commit: str) -> str | None:
        return self.answer("merge-base", commit, "HEAD")

    @property
    def is_shallow(self) -> bool:
        return self("rev-parse", "--is-shallow-repository").strip() == "true"


class GitError(EdgelintError):
    """git ran, and failed."""


def outermost_root(folder: str) -> str | None:
    """The folder's repository. For a submodule it is the superproject, unless we run inside it."""
    root, here = paths.git_root(os.path.abspath(folder)), os.getcwd()
    while root and paths.relative(here, root) is None and paths.git_root(os.path.dirname(root)):
        above = Git(root).answer("rev-parse", "--show-superproject-working-tree")
        if not above:
            break
        root = paths.git_root(os.path.dirname(root))
    return root
