"""Keeps one comment up to date on the pull request."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from http.client import HTTPException
from itertools import count
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from edgelint.cli.action.event import event_of
from edgelint.errors import describe
from edgelint.report import markdown
from edgelint.results import Report

_MAX_BYTES, _PAGE, _SECONDS = 60_000, 100, 30  # GitHub takes 65,536 characters


def keep_comment(report: Report, environment: Mapping[str, str]) -> Iterator[str]:
    """Creates or updates the comment. Errors are yielded, since they must not fail the job."""
    number = event_of(environment).get("pull_request", {}).get("number")
    if number is None:
        return
    marker = f"<!-- edgelint:{quote(environment.get('EDGELINT_CATEGORY', ''), safe='')} -->\n"
    body = {"body": marker + markdown.render(report, _MAX_BYTES)}
    try:
        api = _Api(environment)
        marked = (comment for comment in api.comments(number) if comment["body"].startswith(marker))
        if earlier := next(filter(api.wrote, marked), None):
            api.call("PATCH", f"{api.issues}/comments/{earlier['id']}", body)
        elif _has_news(report):
            api.call("POST", f"{api.issues}/{number}/comments", body)
    except HTTPError as error:
        why = "; it needs `pull-requests: write`, which a fork's token never has"
        yield f"could not write the comment: {error}{why if error.code in (403, 404) else ''}"
    except (OSError, HTTPException, ValueError, KeyError) as error:
        yield f"could not write the comment: {describe(error)}"


def _has_news(report: Report) -> bool:
    comparisons = filter(None, (outcome.comparison for outcome in report.outcomes))
    has_changes = any(comparison.is_news for comparison in comparisons)
    return bool(report.new_findings or report.problems or report.deleted) or has_changes


class _Api:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._root = environment["GITHUB_API_URL"]
        self._token = environment["EDGELINT_GITHUB_TOKEN"]
        self.issues = f"repos/{environment['GITHUB_REPOSITORY']}/issues"

    def comments(self, number: int) -> Iterator[dict[str, Any]]:
        for page in count(1):
            path = f"{self.issues}/{number}/comments?per_page={_PAGE}&page={page}"
            listed = self.call("GET", path)
            yield from listed
            if len(listed) < _PAGE:
                return

    def wrote(self, comment: dict[str, Any]) -> bool:
        """Whether the comment is ours, since anyone can post the marker."""
        # A workflow's token belongs to a bot, and is not allowed to ask for its own user.
        author = comment["user"] or {}
        with suppress(HTTPError):
            return author.get("type") == "Bot" or author.get("id") == self.call("GET", "user")["id"]
        return False

    def call(self, method: str, path: str, body: Any = None) -> Any:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        request = Request(f"{self._root}/{path}", data, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        with urlopen(request, timeout=_SECONDS) as reply:
            return json.load(reply)
