"""The same incremental story, from and to each kind of store."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

import transport
from tests.support.web import Reply
from transport.get import etl

NOON = dt.datetime(2024, 3, 31, 12, 0, 0, 123456, dt.UTC)
PLACES = [
    "t.db",
    "t.duckdb",
    "t.csv",
    "t.jsonl",
    "t.parquet",
    "t.xlsx",
    "t/",
    "postgresql",
    "mariadb",
]


@pytest.fixture(params=PLACES)
def store(request, tmp_path):
    if request.param in {"postgresql", "mariadb"}:
        return {**request.getfixturevalue(request.param), "table": "t"}
    return {"location": f"{tmp_path}/{request.param}", "table": "t"}


def add(store, cursors, *notes):
    rows = pa.table({"note": notes, "at": cursors})
    transport.get.writer(**store).write(rows, if_exists="append")


def notes_in(store):
    return sorted(transport.get.reader(**store).read().note)


def tell(source, target, first, tie, last):
    job = etl(source, target, cursor="at")
    add(source, [first, tie, None], "a", "b", "n")
    assert job.run().rows_written == 3
    add(source, [tie, last, None], "b", "c", "n")
    assert [job.run().rows_written for _ in range(2)] == [3, 0]
    assert notes_in(target) == ["a", "b", "b", "c", "n", "n"]


def test_to_each_store(store, tmp_path):
    tell({"location": tmp_path / "source.db", "table": "t"}, store, 9, 10, 11)


def test_from_each_store(store, depot):
    zoneless = store.get("provider") == "mariadb" or "xlsx" in store.get("location", "")
    noon = NOON.replace(tzinfo=None, microsecond=0) if zoneless else NOON
    tell(store, depot.at("t"), *(noon + dt.timedelta(seconds=n) for n in range(3)))


@pytest.mark.parametrize(
    "values",
    [
        ["A", "B", "a"],
        [Decimal("12345678901234567.01") + Decimal(n) / 100 for n in range(3)],
        [dt.date(2024, 1, n) for n in (1, 2, 3)],
        [0.1, 0.30000000000000004, 0.4],
        ["8", "9", "10"],
        ["2024-01-01T00:00:00Z", "2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00Z"],
        ["2024-01-01T00:00:00Z", "2024-01-01T08:00:00Z", "2024-01-01T08:00:00.5Z"],
        ["2024-01-01T00:00:00Z", "2024-01-01T08:00:00Z", "2024-01-01T04:00:00-05:00"],
        ["2024-01-01 00:00:00", "2024-01-01T08:00:00", "2024-01-01 09:00:00"],
        ["2024-01-01", "2024-01-01 08:00:30", "2024-01-01T08:00:31"],
    ],
    ids=lambda values: str(values[2]),
)
@pytest.mark.parametrize("store", ["t.db", "postgresql", "mariadb"], indirect=True)
def test_a_database_never_filters_out_a_new_row(store, depot, values):
    tell(store, depot.at("t"), *values)


@pytest.mark.parametrize("store", ["t.db", "t.duckdb"], indirect=True)
def test_within_one_file_and_to_two_of_its_tables(store):
    add(store, [1, 2], "a", "b")
    job = etl(store, [store | {"table": "u"}, store | {"table": "v"}], cursor="at")
    job.run()
    add(store, [2], "b")
    job.run()
    assert notes_in(store | {"table": "u"}) == notes_in(store | {"table": "v"}) == ["a", "b", "b"]


def test_several_sheets_of_a_workbook(clinic, tmp_path):
    job = etl(clinic.at(), tmp_path / "book.xlsx", cursor="at")
    job.run()
    clinic.insert("events", ("b", 20))
    assert job.run().tables == {"events": 1, "visits": 0}
    sheets = transport.get.reader(tmp_path / "book.xlsx").read_all()
    assert {name: len(frame) for name, frame in sheets.items()} == {"events": 4, "visits": 3}


def test_an_api_is_given_the_bookmark_and_may_change_its_token(serve, depot):
    held = [{"at": 1, "mrn": "x"}, {"at": 2}]
    site = serve(lambda asked: Reply([row for row in held if row["at"] >= asked.number("since")]))

    def run(token):
        source = {"url": f"{site.url}/rows?api_key={token}", "cursor_param": "since"}
        plugins = [{"use": "drop", "columns": ["mrn"]}]
        return etl(source, depot.at("t"), cursor="at", plugins=plugins).run().rows_written

    assert run("first-token") == 2
    held.append({"at": 2})
    assert [run("second-token"), run("third-token")] == [1, 0]
    assert site.asked[-1].number("since") == 2
    held.append({"at": 3, "renamed_mrn": "y"})
    with pytest.raises(transport.PluginError, match="no column 'mrn'"):
        run("third-token")


def test_an_api_as_a_target_gets_each_row_once(serve, clinic):
    site = serve(Reply({}))
    job = etl(clinic.at("events"), {"url": site.url}, cursor="at")
    assert [job.run().rows_written for _ in range(2)] == [3, 0]


def test_a_file_that_did_not_gain_rows_is_left_alone(clinic, tmp_path):
    job = etl(clinic.at("events"), tmp_path / "events.csv", cursor="at")
    job.run()
    before = (tmp_path / "events.csv").read_bytes()
    job.run()
    assert (tmp_path / "events.csv").read_bytes() == before
