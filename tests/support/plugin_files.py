"""Plugin files, and a CSV served on loopback, as in a user's first steps."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

AUTOINCREMENT = '''
import transport

_next = 0

@transport.Plugin(name="autoincrement", per_chunk=True)
def add_id(frame, column="_id"):
    """Numbers the rows."""
    global _next
    frame[column] = range(_next, _next + len(frame))
    _next += len(frame)
    return frame
'''


@pytest.fixture
def plugin_file(tmp_path):
    path = tmp_path / "my-plugin.py"
    path.write_text(AUTOINCREMENT)
    return path


@pytest.fixture
def people_csv(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("name,age,zip\nA,34,02134\nB,17,10001\nC,58,00501\n")
    return path


@pytest.fixture
def people_url(people_csv):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=people_csv.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{server.server_port}/people.csv"
        server.shutdown()
