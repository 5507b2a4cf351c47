"""A stand-in for the part of GitHub's REST API that keeps comments, on a port of this machine."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

BOT = {"id": 1, "login": "github-actions[bot]", "type": "Bot"}
WRITING, READING = "may-write", "may-read"  # tokens
_FORBIDDEN = 403, {"message": "Resource not accessible by integration"}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, comments = urlsplit(self.path), self.server.comments
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        route = re.fullmatch(r"/repos/.+/issues/(?:7/comments|comments/(\d+))", url.path)
        if token not in (WRITING, READING):
            return 401, {"message": "Bad credentials"}
        if route is None:
            return _FORBIDDEN if url.path == "/user" else (404, {"message": "Not Found"})
        if self.command == "GET":
            query = parse_qs(url.query)
            size, page = int(query.get("per_page", [30])[0]), int(query.get("page", [1])[0])
            return 200, comments[(page - 1) * size : page * size]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
        if token == READING:
            return _FORBIDDEN
        if len(body) > 65_536:
            return 422, {"message": "Validation Failed"}
        if self.command == "POST":
            comments.append({"id": len(comments), "user": BOT, "body": body})
            return 201, comments[-1]
        comments[int(route[1])]["body"] = body
        return 200, comments[int(route[1])]

    def do_GET(self):
        status, reply = self.answer()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    """Its pull request is number 7."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.comments, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
