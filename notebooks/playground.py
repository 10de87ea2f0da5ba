"""Made-up data for the example notebooks, in a temporary folder."""

import json
import os
import random
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import xlsxwriter

TAP = [sys.executable, str(Path(__file__).resolve().with_name("tap_clinic.py"))]

_PATIENTS = 120
_PAGE = 50
_WARDS = {"cardiology": 5, "oncology": 8, "renal": 6, "surgery": 3}
_folder = tempfile.TemporaryDirectory(prefix="transport-playground-")


def enter():
    """Work in a new folder, which also takes the place of ~/.data-transport.

    It holds `ehr.db` and `labs.xlsx`, and is removed when the kernel ends.
    """
    folder = tempfile.mkdtemp(dir=_folder.name)
    os.chdir(folder)
    os.environ["DATA_TRANSPORT_REGISTRY_PATH"] = str(Path(folder, "home"))
    os.environ.pop("DATA_TRANSPORT_SHARED_PATH", None)
    with closing(sqlite3.connect("ehr.db")) as database, database:
        database.executescript("""
            CREATE TABLE visits (
                id INTEGER PRIMARY KEY, mrn INTEGER, ward TEXT, admitted TIMESTAMP,
                nights INTEGER, updated_at TIMESTAMP
            );
            CREATE TABLE wards (ward TEXT PRIMARY KEY, beds INTEGER);
        """)
        database.executemany(
            "INSERT INTO wards VALUES (?, ?)", [(w, 6 * n) for w, n in _WARDS.items()]
        )
    admit(600)
    _write_workbook()


def admit(count):
    """Add visits to `ehr.db`, each later than the last."""
    with closing(sqlite3.connect("ehr.db")) as database, database:
        (last,) = database.execute("SELECT count(*) FROM visits").fetchone()
        for number in range(last + 1, last + count + 1):
            chance = random.Random(number)
            ward = chance.choice(list(_WARDS))
            admitted = datetime(2025, 1, 1) + timedelta(hours=13 * number)  # noqa: DTZ001
            nights = 1 + int(chance.expovariate(1 / _WARDS[ward]))
            mrn = 4000 + chance.randrange(_PATIENTS)
            row = (number, mrn, ward, str(admitted), nights, str(admitted + timedelta(hours=1)))
            database.execute("INSERT INTO visits VALUES (?, ?, ?, ?, ?, ?)", row)
        database.execute("ANALYZE")


def serve_registry():
    """Start the patient registry's API on this machine, and give its address."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Registry)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["no_proxy"] = ",".join(filter(None, [os.getenv("no_proxy"), "127.0.0.1"]))
    return f"http://127.0.0.1:{server.server_port}/patients"


class _Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(parse_qs(urlsplit(self.path).query).get("start", [0])[0])
        end = min(start + _PAGE, _PATIENTS)
        body = json.dumps([_patient(number) for number in range(start, end)]).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if end < _PATIENTS:
            self.send_header("Link", f'</patients?start={end}>; rel="next"')
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _patient(number):
    return {
        "mrn": str(4000 + number),
        "name": f"Patient {number + 1}",
        "age": 16 + number * 37 % 81,
        "zip": ("02134", "03601", "10001", "60614")[number % 4],
    }


def _write_workbook():
    """As people save them: a title, a blank line, numbers typed as text, and a footnote."""
    with xlsxwriter.Workbook("labs.xlsx") as book:
        sheet, day = book.add_worksheet("Results"), book.add_format({"num_format": "dd/mm/yyyy"})
        sheet.write("A1", "Renal panel, exported for the length-of-stay study")
        sheet.write_row("A3", ["MRN", "Patient", "Taken", "Creatinine"])
        for number in range(_PATIENTS):
            patient, chance = _patient(number), random.Random(number)
            mrn = patient["mrn"] if number % 5 == 0 else int(patient["mrn"])
            sheet.write_row(3 + number, 0, [mrn, patient["name"]])
            sheet.write(3 + number, 2, datetime(2025, 1, 6) + timedelta(days=2 * number), day)  # noqa: DTZ001
            sheet.write(3 + number, 3, round(chance.gauss(0.7 + patient["age"] / 150, 0.12), 2))
        sheet.write(4 + _PATIENTS, 0, "Creatinine is in mg/dL.")
