"""Fetches the one commit that the models are compared with."""

import base64
import os
import re
import subprocess
from collections.abc import Mapping

from edgelint.cli.action.event import event_of
from edgelint.cli.streams import emit
from edgelint.disk.paths import MODEL_SUFFIXES
from edgelint.errors import EdgelintError


def fetched_base(since: str | None, environment: Mapping[str, str]) -> str | None:
    """`auto` is the base of a pull request or a merge queue, or what a push started from."""
    if since and since.lower() == "auto":
        event = event_of(environment)
        since = event.get("pull_request", {}).get("base", {}).get("sha")
        since = since or event.get("merge_group", {}).get("base_sha") or event.get("before")
        if not (since or "").strip("0"):
            emit("::notice title=edgelint::this event has no base, so every finding counts\n")
            return None
    if since is None:
        return None
    commit = _commit(since)
    if commit is None:
        is_shallow = _git("rev-parse", "--is-shallow-repository").stdout.strip() == "true"
        wanted, depth = since.removeprefix("origin/"), ["--depth=1"] if is_shallow else []
        done = _with_a_token(
            environment, "fetch", "--no-tags", *depth, "--end-of-options", "origin", wanted
        )
        commit = None if done.returncode else _commit("FETCH_HEAD")
        if commit is None:
            cause = done.stderr.strip().partition("\n")[0]
            raise EdgelintError(f"could not fetch {since}: {cause}")
    # Without Git LFS this fails, and a model that needs it is reported.
    patterns = ",".join(f"*{suffix}" for suffix in MODEL_SUFFIXES)
    _with_a_token(environment, "lfs", "fetch", f"--include={patterns}", "origin", commit)
    return since if _commit(since) and not re.fullmatch(r"[0-9a-f]{40,}", since) else commit[:12]


def _commit(name: str) -> str | None:
    return (
        _git(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"
        ).stdout.strip()
        or None
    )


def _with_a_token(
    environment: Mapping[str, str], *arguments: str
) -> subprocess.CompletedProcess[str]:
    """A checkout may have dropped its credentials. One that kept them refuses a second header."""
    done, token = _git(*arguments), environment.get("EDGELINT_GITHUB_TOKEN")
    if not done.returncode or not token or "GITHUB_SERVER_URL" not in environment:
        return done
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    header = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{environment['GITHUB_SERVER_URL']}/.extraheader",
        "GIT_CONFIG_VALUE_0": f"AUTHORIZATION: basic {credentials}",
    }
    return _git(*arguments, **header)


def _git(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = os.environ | variables | {"GIT_TERMINAL_PROMPT": "0"}
    return subprocess.run(
        ["git", *arguments], env=environment, capture_output=True, text=True, errors="replace"
    )
