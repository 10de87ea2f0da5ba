import datetime as dt
import json
import sqlite3
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import transport
from tests.support.builtin_plugins import KEY, OTHER_KEY, applied, refusal
from transport.plugins.builtins import BUILTINS

VISITS = {
    "mrn": [4711, 4712],
    "name": ["Ana Silva", None],
    "seen": [dt.date(2024, 3, 1), None],
    "born": [dt.date(1931, 5, 4), dt.date(1990, 1, 2)],
    "age": [93, 34],
    "zip": ["03601", "94110"],
    "phone": ["5550100", None],
    "ward": ["A", "B"],
}
POLICY = {
    "mrn": "pseudonymize",
    "name": "drop",
    "seen": {"use": "shift_dates", "subject": "mrn"},
    "born": "year_only",
    "age": "cap_age",
    "zip": "zip3",
    "phone": "MASK-STRING-SKIP-ENDS-1",
    "ward": "keep",
}
DEIDENTIFY = {"use": "deidentify", "policy": POLICY, "key": KEY}


def test_each_rule_is_its_plugin():
    alone = applied(
        VISITS,
        {"use": "shift_dates", "columns": "seen", "subject": "mrn", "key": KEY},
        {"use": "pseudonymize", "columns": "mrn", "key": KEY},
    )
    assert applied(VISITS, DEIDENTIFY) == {
        "mrn": alone["mrn"],
        "seen": alone["seen"],
        "born": [1931, 1990],
        "age": [90, 34],
        "zip": ["000", "941"],
        "phone": ["5*****0", None],
        "ward": ["A", "B"],
    }


def test_a_policy_may_be_a_file_and_group_its_columns(tmp_path):
    (tmp_path / "policy.yml").write_text(
        "drop: [mrn, name, born, age, zip, phone]\nseen: shift_dates\nward: keep\n"
    )
    plugin = {**DEIDENTIFY, "policy": tmp_path / "policy.yml", "subject": "mrn"}
    assert applied(VISITS, plugin) == {
        "seen": applied(VISITS, DEIDENTIFY)["seen"],
        "ward": ["A", "B"],
    }


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"key": None}, "needs 'key'"),
        ({"key": "short"}, "too weak"),
        ({"policy": {}}, "{column: rule}"),
        ({"policy": {**POLICY, "ssn": "drop"}}, "no column 'ssn'"),
        ({"policy": {**POLICY, "ward": None}}, "no rule for 'ward'"),
        ({"policy": {**POLICY, "mrn": "pseudonymise"}}, "Did you mean 'pseudonymize'"),
        ({"policy": {**POLICY, "seen": "shift_dates"}}, "needs 'subject'"),
        ({"policy": {**POLICY, "age": {"use": "cap_age", "maximun": 80}}}, "mean 'maximum'"),
        ({"policy": {**POLICY, "keep": ["name"]}}, "two rules for 'name'"),
    ],
)
def test_a_faulty_policy_is_refused(change, said):
    assert said in refusal(VISITS, {**DEIDENTIFY, **change})


def test_a_new_column_stops_the_load(tmp_path):
    store = {"provider": "sqlite", "database": str(tmp_path / "w.db"), "table": "visits"}
    writer, frame = transport.get.writer(**store, plugins=[DEIDENTIFY]), pd.DataFrame(VISITS)
    writer.write(frame)
    with pytest.raises(transport.TransportError, match="no rule for 'ssn'") as caught:
        writer.write(iter([frame, frame.assign(ssn="078-05-1120")]), schema_changes="add")
    assert "1120" not in str(caught.value)
    assert transport.get.reader(**store).read().shape == (2, 7)


def test_the_receipt_counts_and_holds_no_value(tmp_path):
    writer = transport.get.writer(provider="sqlite", database=str(tmp_path / "w.db"), table="v")
    frame = pd.DataFrame(VISITS)
    (receipt,) = writer.write(iter([frame, frame]), plugins=[DEIDENTIFY]).receipts
    assert receipt["rows"] == 4
    assert receipt["columns"]["mrn"] == {"rule": "pseudonymize", "count": 4}
    assert receipt["columns"]["seen"] == {"rule": "shift_dates", "count": 2}
    assert list(receipt["columns"]) == list(POLICY)
    assert receipt["key_fingerprint"] == BUILTINS["pseudonymize"]("id", KEY).fingerprint()
    assert receipt["key_fingerprint"] != BUILTINS["pseudonymize"]("id", OTHER_KEY).fingerprint()
    assert not any(value in json.dumps(receipt) for value in ("Silva", "03601", KEY))


def test_one_patient_by_api_sql_and_workbook(tmp_path):
    days = [dt.datetime(2024, 3, 1), dt.datetime(2023, 11, 5, 14, 30), dt.datetime(2022, 7, 9)]
    records = [{"patient": "4711", "at": "2024-03-01"}, {"patient": "X9", "at": None}]
    (tmp_path / "visits.json").write_text(json.dumps(records))
    with closing(sqlite3.connect(tmp_path / "ehr.db")) as database, database:
        database.execute("create table labs (mrn integer, drawn timestamp)")
        database.execute("insert into labs values (4711, '2023-11-05 14:30:00')")
    sheet = pd.DataFrame({"MRN #": [4711.0, None], "Consent": [days[2], None], "Site": ["a", "b"]})
    sheet.to_excel(tmp_path / "consent.xlsx", index=False)

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as api:
        threading.Thread(target=api.serve_forever, args=[0.01], daemon=True).start()
        sources = [
            (f"http://127.0.0.1:{api.server_port}/visits.json", "patient", "at"),
            (tmp_path / "ehr.db", "mrn", "drawn"),
            (tmp_path / "consent.xlsx", "MRN #", "Consent"),
        ]
        found = set()
        try:
            for (source, subject, date), day in zip(sources, days, strict=True):
                plugins = [
                    {"use": "shift_dates", "columns": date, "subject": subject, "key": KEY},
                    {"use": "pseudonymize", "columns": subject, "key": KEY},
                ]
                row = transport.get.reader(source, plugins=plugins).read().iloc[0]
                found.add((row[subject], pd.Timestamp(row[date]) - day))
        finally:
            api.shutdown()
    ((pseudonym, offset),) = found
    assert len(pseudonym) == 32
    assert offset.days != 0
