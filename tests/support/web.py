"""Loopback HTTP servers whose answers a test writes."""

import json
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest


@dataclass
class Asked:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)

    def number(self, name, default=0):
        return int(self.query.get(name, default))


@dataclass
class Reply:
    """A body that is not bytes is sent as JSON."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    hang_up: bool = False
    """Close the connection after the body, or with no answer at all if there is no body."""


@dataclass
class Site:
    url: str = ""
    asked: list[Asked] = field(default_factory=list)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        """A client that leaves early is part of many tests."""


@contextmanager
def serving(answer, tls=None):
    """`answer` takes an `Asked`, and gives a `Reply` or a body."""
    site = Site()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            site.asked.append(asked := Asked(self.command, self.path, self.headers, body))
            reply = answer(asked)
            reply = reply if isinstance(reply, Reply) else Reply(reply)
            self.close_connection = reply.hang_up
            if reply.hang_up and not reply.body:
                return
            data, headers = reply.body, {}
            if not isinstance(data, bytes):
                data, headers = json.dumps(data).encode(), {"Content-Type": "application/json"}
            self.send_response(reply.status)
            for name, value in {**headers, "Content-Length": len(data), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        site.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()


@pytest.fixture
def serve(monkeypatch):
    """Starts a server for a function, or for a list of answers of which the last repeats."""
    monkeypatch.setattr("transport.providers.http.client._FIRST_BACKOFF_SECONDS", 0.002)

    def start(*answers, tls=None):
        queue = list(answers)

        def in_turn(asked):
            answer = queue.pop(0) if len(queue) > 1 else queue[0]
            return answer(asked) if callable(answer) else answer

        return stack.enter_context(serving(in_turn, tls))

    with ExitStack() as stack:
        yield start


def rows(start, stop):
    return [{"id": number} for number in range(start, stop)]


VISITS = [
    {
        "id": n,
        "user_id": n % 3 + 1,
        "updated_at": f"2024-03-{n:02}T09:00:00Z",
        "site": {"ward": "A"},
    }
    for n in range(1, 26)
]


def _example_api(asked):
    """What docs/http.md reads: 25 visits, ten to a page, in each style."""
    credentials = {
        "/bearer": asked.headers["Authorization"] == "Bearer example-token",
        "/basic": asked.headers["Authorization"] == "Basic YW5hOmV4YW1wbGUtcGFzc3dvcmQ=",
        "/keyed": "example-key" in (asked.headers["X-API-Key"], asked.query.get("key")),
        "/oauth": asked.headers["Authorization"] == "Bearer issued-token",
    }
    if asked.path in credentials:
        return VISITS if credentials[asked.path] else Reply(status=401)
    given = asked.json if asked.path == "/search" else asked.query
    start = int(given.get("offset") or given.get("cursor") or 10 * (int(given.get("page", 1)) - 1))
    page, after = VISITS[start : start + 10], start + 10 if start + 10 < len(VISITS) else None
    match asked.path.split("/")[1:]:
        case ["token"]:
            return {"access_token": "issued-token", "expires_in": 3600}
        case ["linked"]:
            return Reply(page, headers={"Link": f'<?offset={after}>; rel="next"'} if after else {})
        case ["chained"]:
            return {"items": page, "paging": {"next": after and f"/chained?offset={after}"}}
        case ["cursored" | "search"]:
            return {"items": page, "meta": {"next": after and str(after)}}
        case ["numbered"]:
            return {"items": page, "meta": {"total": len(VISITS)}}
        case ["users"]:
            return [{"id": 1}, {"id": 2}, {"id": 3}]
        case ["users", user, "visits"]:
            return [visit for visit in VISITS if visit["user_id"] == int(user)]
        case ["visits"] if asked.method == "GET":
            return [v for v in VISITS if v["updated_at"] >= asked.query.get("updated_since", "")]
        case ["visits"]:
            return Reply(status=201)
    return Reply(status=404)


@pytest.fixture
def example_api():
    with serving(_example_api) as site:
        yield {
            "API_URL": site.url,
            "API_TOKEN": "example-token",
            "API_PASSWORD": "example-password",
            "API_KEY": "example-key",
            "CLIENT_SECRET": "example-secret",
            "REFRESH_TOKEN": "example-refresh",
        }
