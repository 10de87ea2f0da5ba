import datetime as dt
import math
import traceback
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import transport
from transport import PluginError, providers
from transport.plugins import registry
from transport.values.json_values import json_column, python_values


@transport.Plugin(name="adults", per_chunk=True)
def adults(frame, minimum=18):
    return frame[frame.age >= minimum]


def broken(frame):
    return frame["ssn"]


def test_the_main_job(plugin_file, people_url):
    registry.add("demo", plugin_file)
    reader = transport.get.reader(
        provider=providers.HTTP, url=people_url, plugins=["demo@autoincrement"]
    )
    frame = reader.read()
    assert frame["_id"].tolist() == [0, 1, 2]
    assert frame["zip"].tolist() == ["02134", "10001", "00501"]


def test_each_output_is_the_next_input(plugin_file, people_csv):
    registry.add("demo", plugin_file)
    reader = transport.get.reader(people_csv, plugins=[{"use": adults, "minimum": 40}])
    frame = reader.read(plugins=[{"use": "demo.autoincrement", "column": "n"}])
    assert frame[["name", "n"]].to_dict("records") == [{"name": "C", "n": 0}]


def test_a_files_state_belongs_to_one_reader(plugin_file, people_csv):
    registry.add("demo", plugin_file)
    reader = transport.get.reader(people_csv, plugins="demo@autoincrement")
    assert pd.concat(reader.chunks(rows=2))["_id"].tolist() == [0, 1, 2]
    assert reader.arrow()["_id"].to_pylist() == [3, 4, 5]
    assert transport.get.reader(people_csv, plugins="demo@autoincrement").read()["_id"][0] == 0


def test_an_edit_counts_once_the_file_is_added_again(plugin_file, people_csv):
    registry.add("demo", plugin_file)
    reader = transport.get.reader(people_csv, plugins=["demo@autoincrement"])
    plugin_file.write_text(plugin_file.read_text().replace('"_id"', '"_no"'))
    assert "_id" in reader.read()
    registry.add("demo", plugin_file)
    assert "_no" in reader.read()


def test_a_plugin_sees_the_whole_table_unless_it_declares_otherwise(people_csv):
    def counted(frame):
        return frame.assign(seen=len(frame))

    chunks = list(transport.get.reader(people_csv, plugins=[counted]).chunks(rows=2))
    assert [chunk["seen"].tolist() for chunk in chunks] == [[3, 3], [3]]


def test_every_way_of_getting_rows_runs_the_plugins(people_csv):
    import duckdb
    import polars

    reader = transport.get.reader(people_csv, plugins=[adults])
    counts = [
        len(reader.arrow()),
        len(reader.read_all()["people"]),
        sum(map(len, reader.batches())),
        len(polars.DataFrame(reader)),
        len(duckdb.from_arrow(reader).fetchall()),
    ]
    assert counts == [2] * 5


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (broken, "'broken' failed: KeyError"),
        (lambda frame: None, "returned None"),
        ("demo@missing", "demo@missing"),
        ({"use": adults, "minimun": 3}, "Did you mean 'minimum'"),
    ],
)
def test_nothing_is_written_when_a_plugin_fails(tmp_path, plugin, message):
    with pytest.raises(PluginError, match=message):
        transport.get.writer(tmp_path / "out.csv").write({"age": [1]}, plugins=[plugin])
    assert not (tmp_path / "out.csv").exists()


def test_a_failure_keeps_the_users_traceback(people_csv):
    with pytest.raises(PluginError) as raised:
        transport.get.reader(people_csv, plugins=[broken]).read()
    assert isinstance(raised.value.__cause__, KeyError)
    assert 'return frame["ssn"]' in "".join(traceback.format_exception(raised.value))


def test_a_mask_for_a_misspelt_table_stops_the_read(people_csv):
    with pytest.raises(PluginError, match="Did you mean 'people'"):
        transport.get.reader(people_csv, plugins=[{"use": adults, "only_tables": "poeple"}]).read()


def test_unchanged_columns_keep_their_type_and_changes_in_place_count(tmp_path):
    def mask(frame):
        for details in frame["details"]:
            details["ssn"] = "hidden"
        return frame

    table = pa.table(
        {
            "small": pa.array([1, None], pa.int16()),
            "money": pa.array([Decimal("0.10"), None], pa.decimal128(10, 2)),
            "day": [dt.date(2024, 1, 1), None],
            "ratio": [math.nan, None],
            "details": json_column([{"ssn": "1"}, {"ssn": "2"}]),
        }
    )
    transport.get.writer(tmp_path / "t.parquet").write(table)
    result = transport.get.reader(tmp_path / "t.parquet", plugins=[mask]).arrow()
    assert result.schema == table.schema
    assert math.isnan(result["ratio"][0].as_py())
    assert python_values(result["details"]) == [{"ssn": "hidden"}] * 2


def test_the_callers_frame_is_never_changed(tmp_path):
    def spoil(frame):
        frame["tags"][0].append("b")
        frame.loc[0, "n"] = 9
        return frame

    frame = pd.DataFrame({"n": [1], "tags": [["a"]]})
    transport.get.writer(tmp_path / "t.parquet", plugins=[spoil]).write(frame)
    assert frame.to_dict("records") == [{"n": 1, "tags": ["a"]}]
    assert transport.get.reader(tmp_path / "t.parquet").arrow().to_pylist() == [
        {"n": 9, "tags": ["a", "b"]}
    ]


def test_a_writers_mask_for_a_misspelt_table_stops_the_write(tmp_path):
    mask = {"use": "drop", "columns": "ssn", "only_tables": "visists"}
    writer = transport.get.writer(tmp_path / "t.db", plugins=[mask])
    with pytest.raises(PluginError, match="Did you mean 'visits'"):
        writer.write({"id": 1, "ssn": "x"}, "visits")
    assert writer.write({"id": 1}, "wards").rows_written == 1
