import datetime as dt
import sqlite3
from contextlib import closing

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import transport
from transport.providers.files import dataset, folder_target
from transport.providers.files.disk import Disk


def made(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def rows(path, **settings):
    return transport.get.reader(path, **settings).arrow().to_pydict()


def test_a_folder_is_one_table_in_natural_order_with_columns_matched_by_name(tmp_path):
    files = {"day10.csv": "id,zip\n3,00501\n", "day2.csv": "zip,id,age\n12345,2,40\n"}
    clutter = {".hidden.csv": "id\n9\n", "_SUCCESS": "", "README.txt": "Hello", "scan.png": "x"}
    reader = transport.get.reader(made(tmp_path, files | clutter), source_column="file")
    assert reader.arrow().to_pydict() == {
        "zip": ["12345", "00501"],
        "id": [2, 3],
        "age": [40, None],
        "file": ["day2.csv", "day10.csv"],
    }
    assert any("scan.png" in note for note in reader.notes)
    assert reader.read(columns=["file"], filters=[("id", ">", 2)])["file"].tolist() == ["day10.csv"]


def test_globs(tmp_path):
    made(tmp_path, {"r1.csv": "id\n1\n", "r[1].csv": "id\n2\n", "old[x]/r3.csv": "id\n3\n"})
    assert rows(tmp_path / "r[1].csv") == {"id": [2]}
    assert rows(tmp_path / "r[12].csv") == {"id": [1]}
    assert rows(tmp_path / "r*.csv") == {"id": [1, 2]}
    assert rows(tmp_path / "old[x]" / "*.csv") == {"id": [3]}
    assert rows(tmp_path / "**" / "r?.csv") == {"id": [3, 1]}
    with pytest.raises(transport.NotFoundError, match="no file"):
        rows(tmp_path / "*.parquet")
    with pytest.raises(transport.NotFoundError, match="Did you mean 'r1.csv'"):
        rows(tmp_path / "r1.cvs")


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_more_files_than_are_kept_open(tmp_path, monkeypatch, extension):
    monkeypatch.setattr(dataset, "_FILES_KEPT_OPEN", 3)
    for number in range(8):
        transport.get.writer(tmp_path / f"{number}.{extension}").write({"id": number})
    assert rows(tmp_path) == {"id": list(range(8))}


def test_files_of_different_formats_and_types_are_unified(tmp_path):
    transport.get.writer(tmp_path / "a.parquet").write({"n": 1})
    transport.get.writer(tmp_path / "b.parquet").write({"n": 2.5, "site": "x"})
    transport.get.writer(tmp_path / "c.xlsx").write({"n": 3})
    assert rows(tmp_path / "*.parquet", columns=["site"]) == {"site": [None, "x"]}
    assert rows(tmp_path) == {"n": [1, 2.5, 3], "site": [None, "x", None]}
    assert rows(tmp_path, filters=[("site", "==", "x")])["n"] == [2.5]


@pytest.mark.parametrize("settings", [{}, {"format": "csv"}, {"format": "xlsx"}], ids=str)
def test_a_job_writes_a_file_for_each_stream(tmp_path, settings):
    database, out = tmp_path / "ehr.db", tmp_path / "out"
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(
            'create table out as select 1 id; create table "../a.b" as select 2 id, 40 age'
        )
    transport.get.etl(database, {"path": out, **settings}).run()
    extension = settings.get("format", "parquet")
    names = sorted(path.name for path in out.iterdir())
    assert names == [f"%2E.%2Fa.b.{extension}", f"out.{extension}"]
    reader = transport.get.reader(out)
    assert {s.name: len(s.columns) for s in reader.discover()} == {"../a.b": 2, "out": 1}
    assert reader.read(table="out").to_dict("list") == {"id": [1]}
    assert reader.read_all()["../a.b"]["age"].tolist() == [40]
    with pytest.raises(transport.NotFoundError, match="Did you mean 'out'"):
        reader.read(table="outs")


def test_partitions_come_back_with_their_types_and_places(tmp_path):
    table = pa.table(
        {
            "site": ["12", "a/b=c %", "", None, "__HIVE_DEFAULT_PARTITION__", ".."],
            "id": range(6),
            "day": [dt.date(2024, 1, 31)] * 6,
        }
    )
    transport.get.writer(tmp_path / "t", partition_by=["day", "site"]).write(table)
    assert transport.get.reader(tmp_path / "t").arrow().sort_by("id").equals(table)
    assert rows(tmp_path / "t", filters=[("site", "==", "12")])["id"] == [0]
    assert rows(tmp_path / "t", filters=[("site", "==", "none")]) == {
        "site": [],
        "id": [],
        "day": [],
    }
    assert sorted(pq.read_table(tmp_path / "t" / "day=2024-01-31" / "site=12")["id"]) == [
        pa.scalar(0)
    ]


def test_other_programs_partitions_are_read_pruned_and_added_to(tmp_path):
    table = pa.table({"id": [1, 2], "year": [2023, 2024], "zip": ["00501", "12345"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "zip"])
    assert rows(tmp_path) == table.to_pydict()
    transport.get.writer(tmp_path).write({"id": 3, "year": 2025, "zip": "1"}, if_exists="append")
    assert (tmp_path / "year=2025" / "zip=1").is_dir()
    next((tmp_path / "year=2023").rglob("*.parquet")).write_bytes(b"never opened")
    assert rows(tmp_path, filters=[("year", ">=", 2024)])["id"] == [2, 3]


def test_csv_partitions_beyond_the_open_files(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_target, "_OPEN_PARTS", 2)
    monkeypatch.setattr(folder_target, "_WAITING_BYTES", 0)
    frames = [pd.DataFrame({"id": range(n, n + 4), "group": range(4)}) for n in (0, 4)]
    transport.get.writer(tmp_path, format="csv", partition_by="group").write(iter(frames))
    assert rows(tmp_path) == {"id": [0, 4, 1, 5, 2, 6, 3, 7], "group": [0, 0, 1, 1, 2, 2, 3, 3]}


def test_a_replace_never_removes_files_that_are_not_parts(tmp_path):
    made(tmp_path, {"patients.csv": "id\n1\n"})
    with pytest.raises(transport.SettingsError, match="patients.csv"):
        transport.get.writer(tmp_path).write({"id": 2}, if_exists="replace")
    assert [path.name for path in tmp_path.iterdir()] == ["patients.csv"]


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_a_commit_of_several_files_is_seen_whole_or_not_at_all(tmp_path, monkeypatch, moves):
    writer = transport.get.writer(tmp_path, partition_by="site")
    writer.write({"id": [1, 2], "site": ["a", "b"]})
    move, done = Disk.move, []

    def failing(self, origin, path):
        if len(done) == moves:
            raise KeyboardInterrupt
        done.append(move(self, origin, path))

    monkeypatch.setattr(Disk, "move", failing)
    with pytest.raises(KeyboardInterrupt):
        writer.write({"id": [3, 4], "site": ["b", "c"]}, if_exists="replace")
    monkeypatch.undo()
    expected = [3, 4] if moves else [1, 2]
    assert rows(tmp_path)["id"] == expected
    writer.write({"id": 5, "site": "d"})
    assert rows(tmp_path)["id"] == [*expected, 5]
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize(
    ("by", "cause"), [("sight", "Did you mean 'site'"), (["id", "site"], "leave at least one")]
)
def test_wrong_partition_columns(tmp_path, by, cause):
    with pytest.raises(transport.TransportError, match=cause):
        transport.get.writer(tmp_path, partition_by=by).write({"id": 1, "site": "a"})


def test_the_source_column_cannot_hide_another(tmp_path):
    with pytest.raises(transport.SettingsError, match="source_column="):
        rows(made(tmp_path, {"a.csv": "id\n1\n"}), source_column="id")


def test_another_format_never_lands_in_or_doubles_existing_files(tmp_path):
    transport.get.writer(f"{tmp_path}/parts/").write({"id": 1})
    writer = transport.get.writer(tmp_path / "parts", format="csv")
    with pytest.raises(transport.DataError, match="holds parquet"):
        writer.write({"id": 2}, if_exists="append")
    writer.write({"id": 3}, if_exists="replace")
    assert rows(tmp_path / "parts") == {"id": [3]}
    transport.get.writer(tmp_path).write({"id": 4}, table="t", if_exists="replace")
    transport.get.writer(tmp_path, format="jsonl").write({"id": 5}, table="t", if_exists="replace")
    assert rows(tmp_path, table="t.jsonl") == {"id": [5]}
    assert rows(tmp_path, table="t.csv") == {"id": [4]}


@pytest.mark.parametrize("name", ["part-1", "license", "_sdc", "a=b", "50%25", "data_1"])
def test_any_stream_name_comes_back(tmp_path, name):
    transport.get.writer(tmp_path).write({"id": 1}, table=name)
    assert list(transport.get.reader(tmp_path).read_all()) == [name]


def test_many_small_files_keep_their_own_rows_and_lines(tmp_path):
    sizes = {f"day{n}.csv": n % 4 for n in range(150)}
    files = {name: "n,day\n" + f"1,{name}\n" * size for name, size in sizes.items()}
    files["day70.csv"] = "day;n\nday70.csv;1\nday70.csv;1\n"
    files["day101.csv"] = "n,day\n\nnone,day101.csv\n"
    with pytest.warns(transport.TransportWarning, match=r"line 3 of 'day101\.csv'"):
        found = rows(made(tmp_path, files), source_column="file")
    assert found["file"] == found["day"] == [n for n, size in sizes.items() for _ in range(size)]


def test_a_small_file_that_grows_during_a_read_displaces_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr("transport.formats.inference.tables._REMEMBERED_BYTES", 0)
    monkeypatch.setattr(dataset, "_FILES_KEPT_OPEN", 1)
    monkeypatch.setattr("transport.formats.parallel._MOST_THREADS", 1)
    made(tmp_path, {"a.csv": "n\n1\n", "b.csv": "n\n2\n"})
    grow = lambda *_: made(tmp_path, {"a.csv": "n\n1\n9\n"})  # noqa: E731
    monkeypatch.setattr("transport.formats.inference.tables._Typing.report", grow)
    assert pd.concat(transport.get.reader(tmp_path).chunks())["n"].tolist() == [1, 2]


@pytest.mark.parametrize("values", [("1.234", "1,5"), ("2.5", "1,234"), ("1.234", "1.234,5")])
def test_a_file_does_not_settle_the_decimal_mark_of_one_with_another_separator(tmp_path, values):
    made(tmp_path, {"a.csv": f"k,n\nx,{values[0]}\n", "b.csv": f"k;n\ny;{values[1]}\n"})
    with pytest.warns(transport.TransportWarning, match="decimal"):
        assert rows(tmp_path)["n"] == list(values)
