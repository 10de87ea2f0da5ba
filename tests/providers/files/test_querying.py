import datetime as dt
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pyarrow as pa
import pytest

import transport
from transport.testing.samples import SAMPLES
from transport.values.json_values import python_values


@pytest.fixture
def visits(tmp_path):
    (tmp_path / "visits 2024.csv").write_text(
        "zip;day;dose\n00501;31.01.2024;1,5\n7;01.02.2024;2\n"
    )
    return transport.get.reader(tmp_path / "visits 2024.csv")


def test_sql_sees_our_own_read_and_binds_its_values(visits):
    code = "00501"
    expected = {"zip": ["00501"], "day": [dt.date(2024, 1, 31)], "dose": [1.5]}
    assert (
        visits.arrow(sql=t'select * from "visits 2024" where zip = {code}').to_pydict() == expected
    )
    query = "select count(*) n from Visits_2024 where zip in :zips; -- none"
    assert visits.read(sql=query, params={"zips": ["' or 1=1"]})["n"].tolist() == [0]
    assert list(visits.read(sql="from visits_2024 where false")) == ["zip", "day", "dose"]


@pytest.mark.parametrize("name", SAMPLES)
def test_values_pass_through_unchanged(tmp_path, name):
    transport.get.writer(tmp_path / "t.parquet").write(pa.table({"value": SAMPLES[name]}))
    reader = transport.get.reader(tmp_path / "t.parquet")
    assert python_values(reader.arrow(sql="from t")["value"]) == python_values(
        reader.arrow()["value"]
    )


def test_sheets_are_tables(tmp_path):
    writer = transport.get.writer(tmp_path / "study.xlsx")
    with writer.transaction():
        writer.write({"id": [1, 2], "name": ["a", "b"]}, table="people")
        writer.write({"id": [2, 2]}, table="visits")
    query = "select name, count(*) n from people join visits using (id) group by name"
    frame = transport.get.reader(tmp_path / "study.xlsx").read(sql=query)
    assert frame.to_dict("list") == {"name": ["b"], "n": [2]}


def test_a_spooled_table_can_be_joined_with_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("transport.providers.files.backlog._BYTES_IN_MEMORY", 0)
    transport.get.writer(tmp_path / "t.feather").write(pa.table({"id": range(250_000)}))
    reader = transport.get.reader(tmp_path / "t.feather")
    chunks = reader.chunks(sql="select a.id, b.id from t a join t b on a.id = b.id + 1")
    assert sum(map(len, chunks)) == 249_999


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("from read_csv('{folder}/visits 2024.csv')", "only this reader's tables"),
        ("copy visits_2024 to '{folder}/copy.csv'", "one query"),
        ("delete from visits_2024", "one query"),
        ("from visit", 'The tables are: "visits 2024"'),
        ("select nope from visits_2024", "nope"),
        ("selec 1", "not valid"),
    ],
)
def test_refusals(visits, tmp_path, query, cause):
    with pytest.raises(transport.TransportError, match=cause):
        visits.read(sql=query.format(folder=tmp_path))
    assert len(list(tmp_path.iterdir())) == 1


def test_a_failed_cast_shows_no_value(visits):
    with pytest.raises(transport.DataError, match="Conversion") as caught:
        visits.read(sql="select zip::date from visits_2024")
    assert "00501" not in str(caught.value)


def test_a_pivot_is_a_query(visits):
    frame = visits.read(sql="pivot (select zip from visits_2024) on zip using count(*)")
    assert frame.to_dict("list") == {"00501": [1], "7": [1]}


def test_sums_are_integers_and_odd_types_are_text(visits):
    query = """select sum(1) n, sum(9223372036854775807) big, '10:00:00+05'::timetz zoned
               from visits_2024"""
    table = visits.arrow(sql=query)
    assert table["n"].type == pa.int64()
    assert table.to_pylist() == [{"n": 2, "big": 2**64 - 2, "zoned": "10:00:00+05"}]


ENDLESS = "select sum(a.id * b.id % c.id) from t a, t b, t c"
STOPPED = """
import os, signal, sys, threading, transport
reader = transport.get.reader(sys.argv[1])
reader.read(sql="select 1 from t")
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    reader.read(sql=sys.argv[2])
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.fixture
def numbers(tmp_path):
    transport.get.writer(tmp_path / "t.parquet").write(pa.table({"id": range(1, 20_000)}))
    return tmp_path / "t.parquet"


def test_a_query_can_be_cancelled_from_another_thread(numbers):
    reader = transport.get.reader(numbers)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(reader.read, sql=ENDLESS)
        while wait([reading], 0.3).not_done:
            reader.cancel()
    with pytest.raises(transport.TransportError, match="cancelled"):
        reading.result()
    assert reader.read(sql="select count(*) n from t")["n"].tolist() == [19_999]


@pytest.mark.slow
def test_the_stop_button_ends_a_query(numbers):
    command = [sys.executable, "-c", STOPPED, str(numbers), ENDLESS]
    assert subprocess.check_output(command, text=True, timeout=60) == "stopped\n"
