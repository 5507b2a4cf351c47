"""Finds and fetches the commit that the models are compared with."""

import base64
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress

from edgelint.cli.action.event import event_of
from edgelint.disk import paths
from edgelint.errors import EdgelintError
from edgelint.project.git import Git, GitError
from edgelint.project.history import Revision

_DEPTHS = (20, 500)  # fetch depths, tried in turn until the merge base is found
_NOT_THE_PULL_REQUEST = (
    "pull_request_target checks out the base branch, so there is nothing to compare; give "
    "actions/checkout `ref: refs/pull/${{ github.event.number }}/merge`, or use pull_request"
)


class Bases:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.warnings: list[str] = []

    def fetch(self, since: str, root: str | None) -> str | None:
        """Fetches the base commit and returns a name for it, or warns and returns None."""
        try:
            if root is None:
                raise EdgelintError("the models are in no Git repository")
            return self._fetched(since, Git(root))
        except WrongCheckoutError:
            raise
        except EdgelintError as error:
            warning = f"there is no base to compare with, so every finding counts: {error}"
            self.warnings.append(warning)
            return None

    def _fetched(self, since: str, git: Git) -> str:
        name = self._base_of_the_event(git) if since.lower() == "auto" else since
        start, steps = re.fullmatch(r"([^~^]*)(.*)", name, re.DOTALL).groups()  # type: ignore[union-attr]
        tip = git.commit(start) or self._fetch_tip(start, git)
        head = git("rev-parse", "HEAD").strip()
        for depth in _DEPTHS if git.is_shallow and name != self._first_parent(git) else ():
            if not (git.commit(tip + steps) and git.merge_base(tip + steps)):
                for wanted in {tip, head}:
                    with suppress(GitError):  # a commit that the job made is on no server
                        options = ("--no-tags", f"--depth={depth}")
                        self._with_a_token(git, "fetch", *options, "origin", wanted)
        commit = git.commit(tip + steps)
        if commit is None:
            raise EdgelintError(f"the repository has no {name}")
        self._fetch_contents(Revision(commit, git.root, where_it_forked=True))
        keeps_its_name = git.commit(name) and not re.fullmatch(r"[0-9a-f]{40,}", name)
        return name if keeps_its_name else commit[:12]

    def _base_of_the_event(self, git: Git) -> str:
        event = event_of(self._environment)
        if request := event.get("pull_request"):
            base, head = (request.get(side, {}).get("sha") for side in ("base", "head"))
            is_checked_out = (
                head is None
                or head in (git.commit("HEAD"), *_parents(git))
                or git.merge_base(head) == head
            )
            event_name = self._environment.get("GITHUB_EVENT_NAME")
            if not is_checked_out and event_name == "pull_request_target":
                raise WrongCheckoutError(_NOT_THE_PULL_REQUEST)
            # The event's base can be older than the branch that GitHub has merged into.
            return self._first_parent(git) or str(base)
        before = event.get("merge_group", {}).get("base_sha") or event.get("before") or ""
        if not before.strip("0"):
            raise EdgelintError("this event has none")
        return str(before)

    def _first_parent(self, git: Git) -> str | None:
        """The first parent of HEAD, if HEAD is GitHub's merge commit for the pull request."""
        head = (event_of(self._environment).get("pull_request") or {}).get("head", {}).get("sha")
        parents = _parents(git)
        return parents[0] if parents[1:] == [head] else None

    def _fetch_tip(self, name: str, git: Git) -> str:
        depth = ["--depth=1"] if git.is_shallow else []
        wanted = name.removeprefix("origin/")
        self._with_a_token(git, "fetch", "--no-tags", *depth, "--end-of-options", "origin", wanted)
        return git("rev-parse", "FETCH_HEAD^{commit}").strip()

    def _fetch_contents(self, revision: Revision) -> None:
        """Fetches LFS objects and submodule commits. A failure is reported later, by model."""
        patterns = ",".join(f"*{suffix}" for suffix in paths.MODEL_SUFFIXES)
        with suppress(GitError):
            arguments = ("lfs", "fetch", f"--include={patterns}", "origin", revision.commit)
            self._with_a_token(Git(revision.root), *arguments)
        for folder, commit in revision.submodule_commits.items():
            with suppress(GitError):
                git = Git(folder)
                fetched = git.commit(commit) or self._fetch_tip(commit, git)
                self._fetch_contents(Revision(fetched, folder))

    def _with_a_token(self, git: Git, *arguments: str) -> None:
        """Runs git, and retries with the token in case the checkout dropped its credentials.

        The token is not sent at first, since a second set of credentials would be refused.
        """
        token, server = map(self._environment.get, ("EDGELINT_GITHUB_TOKEN", "GITHUB_SERVER_URL"))
        try:
            git(*arguments)
        except GitError:
            if not (token and server):
                raise
            credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
            header = {
                "GIT_CONFIG_COUNT": "1",
                "GIT_CONFIG_KEY_0": f"http.{server}/.extraheader",
                "GIT_CONFIG_VALUE_0": f"AUTHORIZATION: basic {credentials}",
            }
            git(*arguments, variables=header)


class WrongCheckoutError(EdgelintError):
    """The pull request is not checked out, so a check would pass without having seen it."""


def _parents(git: Git) -> list[str]:
    """HEAD's parents, read from the commit object so that it works in a shallow clone."""
    header = git("cat-file", "commit", "HEAD").partition("\n\n")[0]
    return re.findall(r"^parent (\w+)$", header, re.MULTILINE)


def trust_the_checkout() -> None:
    """Sets Git's safe.directory, since in a container the checkout belongs to another user."""
    own = os.environ.get("GIT_CONFIG_GLOBAL", "~/.gitconfig").replace("\\", "/")
    folder = os.environ.get("RUNNER_TEMP")
    # Git reads that setting only from a global file.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as file:
        file.write(f'[include]\npath = "{own}"\n[safe]\ndirectory = *\n')
    os.environ["GIT_CONFIG_GLOBAL"] = file.name
