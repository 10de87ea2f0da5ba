"""The main job from end to end, on made-up data, in a temporary folder."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import requests

import transport

_VISITS = b"""\
visit,patient,age,zip,seen,charge
9007199254740993,Patient A,34,02134,2024-01-15,120.50
9007199254740994,Patient B,17,10001,2024-02-01,80.25
9007199254740995,Patient C,92,00501,2024-02-18,
9007199254740996,Patient D,58,60614,2024-03-06,310.75
"""


@transport.Plugin(name="adults", per_chunk=True)
def _adults(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["age"] >= 18].drop(columns="patient")


def run(say: Callable[[str], None]) -> pd.DataFrame:
    with _serving() as url, tempfile.TemporaryDirectory() as folder, requests.Session() as direct:
        # No proxy from the environment can reach this machine's loopback address.
        direct.trust_env = False
        say(f"1. Serving a CSV of made-up visits at {url}")
        frame = transport.get.reader(url, session=direct, plugins=[_adults]).read()
        say(f"2. Read {len(frame)} rows through a plugin that keeps adults and drops names")
        database = Path(folder, "demo.db")
        report = transport.get.writer(database).write(frame, table="visits")
        say(f"3. Wrote {report.rows_written} rows to SQLite")
        say("4. Read them back, with the long ids and the leading zeros intact:\n")
        with transport.get.reader(database) as reader:
            return reader.read("visits")


class _Visits(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/csv")
        self.send_header("Content-Length", str(len(_VISITS)))
        self.end_headers()
        self.wfile.write(_VISITS)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def _serving() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), _Visits) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/visits.csv"
        finally:
            server.shutdown()
