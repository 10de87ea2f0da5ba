import datetime as dt
import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transport
from transport.providers.files import appending

NAMES = ["t.csv", "t.csv.gz", "t.jsonl", "t.json", "t.parquet", "t.feather", "t.xlsx"]


def write(path, data, **settings):
    return transport.get.writer(path).write(data, **settings)


def rows(path, **settings):
    return transport.get.reader(path, **settings).arrow().to_pydict()


@pytest.mark.parametrize("name", NAMES)
def test_the_first_write_to_an_existing_file_asks_and_later_ones_append(tmp_path, name):
    path = tmp_path / "new" / name
    writer = transport.get.writer(path)
    writer.write({"id": 1})
    writer.write({"id": 2})
    with pytest.raises(transport.SettingsError, match="if_exists"):
        write(path, {"id": 3})
    with pytest.raises(transport.DataError, match="Did you mean 'id'"):
        writer.write({"idd": 3})
    assert rows(path) == {"id": [1, 2]}
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("mode", ["append", "replace", "upsert"])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_permissions_and_links_stay(tmp_path, name, mode):
    path, link = tmp_path / name, tmp_path / f"link-{name}"
    write(path, {"id": 1})
    path.chmod(0o640)
    link.symlink_to(path)
    write(link, {"id": 2}, if_exists=mode, key="id")
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert rows(path)["id"][-1] == 2


@pytest.mark.parametrize("mode", ["append", "replace"])
@pytest.mark.parametrize("name", NAMES)
def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch, name, mode):
    path = tmp_path / name
    write(path, {"id": 1})
    before = path.read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(transport.StoreError, match="No space left"):
        write(path, {"id": 2}, if_exists=mode)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_an_append_that_fails_halfway_is_taken_back(tmp_path, monkeypatch):
    path = tmp_path / "t.csv"
    path.write_text("id\n1\n")

    def half(name):
        with Path(name).open("ab") as file:
            file.write(b"2")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(appending, "apply", half)
    with pytest.raises(transport.StoreError, match="No space left"):
        write(path, {"id": 222}, if_exists="append")
    assert path.read_text() == "id\n1\n"


CRASH = """
import os, sys, transport
from transport.providers.files import appending

def crash(path, apply=appending.apply):
    apply(path)
    os.truncate(path, os.path.getsize(path) - 3)
    os._exit(9)

appending.apply = crash
transport.get.writer(sys.argv[1]).write({"id": [2000, 3000]}, if_exists="append")
"""


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl.gz"])
def test_a_crashed_append_is_unseen_and_then_removed(tmp_path, name):
    path = tmp_path / name
    write(path, {"id": 1})
    size = path.stat().st_size
    assert subprocess.run([sys.executable, "-c", CRASH, path], check=False).returncode == 9
    assert path.stat().st_size > size
    assert rows(path) == {"id": [1]}
    write(path, {"id": 4}, if_exists="append")
    assert rows(path) == {"id": [1, 4]}
    assert list(tmp_path.iterdir()) == [path]


def test_a_stale_journal_never_cuts_what_another_program_wrote(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("id\n1\n")
    heading = appending.journal_heading(str(path))
    Path(appending.journal_of(str(path))).write_bytes(heading + b"2000\n3000\n")
    path.write_text("id\n1\n77\n")
    write(path, {"id": 4}, if_exists="append")
    assert rows(path) == {"id": [1, 77, 4]}


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_text_is_appended_in_place(tmp_path, name):
    path = tmp_path / name
    write(path, {"id": 1})
    inode, before = path.stat().st_ino, path.read_bytes()
    write(path, {"id": 2}, if_exists="append")
    assert path.stat().st_ino == inode
    assert path.read_bytes().startswith(before)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "parts/"])
def test_concurrent_appenders_lose_nothing(tmp_path, name):
    path = f"{tmp_path}/{name}"

    def append(worker):
        for turn in range(6):
            write(path, {"id": worker * 6 + turn}, if_exists="append")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(4)))
    assert sorted(rows(path)["id"]) == list(range(24))


def test_a_new_column_changes_no_stored_value(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes("\ufeffExport\r\n\r\nid;dose;day\r\n007;1,50;31.01.2024\r\n".encode())
    row = {"id": "008", "dose": 2.5, "day": dt.date(2024, 2, 1), "site": "a"}
    write(path, row, if_exists="append", schema_changes="add")
    assert path.read_bytes().decode().split("\r\n") == [
        "\ufeffExport",
        "",
        "id;dose;day;site",
        "007;1,50;31.01.2024;",
        "008;2,5;01.02.2024;a",
        "",
    ]


def test_rewriting_json_changes_no_stored_value(tmp_path):
    path = tmp_path / "t.json"
    path.write_text('[{"id": 1, "at": "2024-06-01T10:00:00+05:00", "in": {"a": 9007199254740993}}]')
    write(path, {"id": 2}, if_exists="append")
    text = path.read_text().replace(" ", "")
    assert '"id":1,"at":"2024-06-01T10:00:00+05:00","in":{"a":9007199254740993}' in text


@pytest.mark.parametrize("name", [*NAMES, "parts/"])
def test_an_upsert_keeps_the_columns_that_it_does_not_give(tmp_path, name):
    path = f"{tmp_path}/{name}"
    write(path, {"site": ["a", "a", "b"], "id": [1, 2, 1], "age": [40, 50, 60], "seen": [1, 1, 1]})
    changes = {"site": ["b", "c"], "id": [1, 1], "seen": [2, 2]}
    write(path, changes, if_exists="upsert", key=["site", "id"])
    assert rows(path) == {
        "site": ["a", "a", "b", "c"],
        "id": [1, 2, 1, 1],
        "age": [40, 50, 60, None],
        "seen": [1, 1, 2, 2],
    }


def test_an_upsert_matches_keys_as_a_csv_file_spells_them(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("day;n\n31.01.2024;1\n01.02.2024;1\n")
    write(path, {"day": dt.date(2024, 1, 31), "n": 2}, if_exists="upsert", key="day")
    assert rows(path) == {"day": [dt.date(2024, 2, 1), dt.date(2024, 1, 31)], "n": [1, 2]}


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["append", "upsert", "replace"]), st.sets(st.integers(0, 5), min_size=1)
        ),
        min_size=1,
        max_size=4,
    )
)
def test_writes_in_a_transaction_take_effect_in_order(tmp_path_factory, steps):
    path = tmp_path_factory.mktemp("order") / "t.parquet"
    writer, expected = transport.get.writer(path), []
    with writer.transaction():
        for turn, (mode, keys) in enumerate(steps):
            writer.write([{"id": key, "turn": turn} for key in keys], if_exists=mode, key="id")
            gone = {"append": (), "upsert": keys, "replace": range(6)}[mode]
            expected = [row for row in expected if row[0] not in gone] + [(k, turn) for k in keys]
    assert list(zip(*rows(path).values(), strict=True)) == expected


@pytest.mark.parametrize("name", [*NAMES, "parts/"])
def test_a_load_may_drift_and_go_on_after_a_commit(tmp_path, monkeypatch, name):
    from transport.contract import Batch, Notes
    from transport.engine.load import Load
    from transport.engine.rules import Rules

    monkeypatch.setattr("transport.providers.files.backlog._BYTES_IN_MEMORY", 0)
    path = f"{tmp_path}/{name}"
    writer = transport.get.writer(path)
    sink = writer.sink
    rules = Rules(sink.default_stream() or "t", "append", schema_changes="add")
    load = Load(writer.endpoint.provider, sink, lambda _: rules, Notes())
    for turn, row in enumerate([{"n": 1}, {"n": 2}, {"n": 2.5}, {"n": 4, "site": "a"}, {"n": 5}]):
        load.stage(Batch("t", pa.Table.from_pylist([row])))
        if turn in {1, 2, 4}:
            sink.commit(None)
    sink.close()
    assert rows(path) == {"n": [1, 2, 2.5, 4, 5], "site": [None, None, None, "a", None]}


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.json"])
def test_a_damaged_file_can_be_replaced_but_not_added_to(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(b"{not this format")
    with pytest.raises(transport.DataError, match=name):
        write(path, {"id": 1}, if_exists="append")
    write(path, {"id": 1}, if_exists="replace")
    assert rows(path) == {"id": [1]}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("t.xls", "only read"), ("t.zip", "only read"), ("*.csv", "glob"), ("t.bin", "format=")],
)
def test_paths_that_cannot_be_written(tmp_path, name, cause):
    with pytest.raises(transport.SettingsError, match=cause):
        write(tmp_path / name, {"id": 1})
    assert not list(tmp_path.iterdir())


def test_one_file_takes_one_table(tmp_path):
    writer = transport.get.writer(tmp_path / "t.csv")
    with pytest.raises(transport.SettingsError, match="Several tables"), writer.transaction():  # noqa: PT012
        writer.write({"id": 1}, table="a")
        writer.write({"id": 2}, table="b")


@pytest.mark.parametrize("name", ["t.parquet", "t.feather"])
def test_categories_keep_their_order_and_may_grow(tmp_path, name):
    grades = pd.Categorical(["mid", "low"], ["low", "mid", "high"], ordered=True)
    path = tmp_path / name
    write(path, pd.DataFrame({"grade": grades}))
    pd.testing.assert_extension_array_equal(
        transport.get.reader(path).read()["grade"].array, grades
    )
    frames = [pd.DataFrame({"site": pd.Categorical([site])}) for site in "ba"]
    write(path, iter(frames), if_exists="replace")
    assert rows(path) == {"site": ["b", "a"]}


def test_what_a_crashed_writer_staged_is_removed(tmp_path):
    (tmp_path / ".t[1].parquet.0123456789ab.staged").write_text("rows")
    write(tmp_path / "t[1].parquet", {"id": 1})
    assert [path.name for path in tmp_path.iterdir()] == ["t[1].parquet"]


@pytest.mark.parametrize(("name", "content"), [("t.json", "[]"), ("t.csv", ""), ("t.parquet", "")])
def test_a_file_with_no_columns_takes_any(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    write(tmp_path / name, {"id": 1}, if_exists="append")
    assert rows(tmp_path / name) == {"id": [1]}


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_writer_with_no_header_goes_on_matching_by_name(tmp_path, name):
    writer = transport.get.writer(tmp_path / name, header=False)
    writer.write({"a": 1, "b": 2})
    writer.write({"b": 4, "a": 3})
    assert rows(tmp_path / name, header=["a", "b"]) == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("a;n\nx;1.234\ny;1.234.567\n", [1234567, 2.125]),
        ("a;n\n" + "x;1\n" * 60 + "y;1,5\n", [1.5, 2.125]),
        ('a,n\nx,"1.234,5"\n', [1234.5, 2.125]),
        ("a\tn\nx\t1,234\ny\t1,234,567\n", [1234567, 2.125]),
        ("a;n\nx;1\n", [1, 2.125]),
        ("a,n\n555.123.456,1\n", [1, 2.125]),
    ],
    ids=["points group", "late comma", "quoted comma", "commas group", "no mark", "a phone"],
)
def test_an_appended_fraction_is_not_read_as_thousands(tmp_path, stored, expected):
    (path := tmp_path / "t.csv").write_text(stored)
    transport.get.writer(path).write([{"a": "z", "n": 2.125}], if_exists="append")
    assert transport.get.reader(path).read()["n"].tolist()[-2:] == expected


def test_a_decimal_comma_that_an_append_cannot_see_draws_a_warning(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;n\n" + "x;1\n" * 60 + "y;1,5\n" + "x;1\n" * 20_000)
    transport.get.writer(path).write([{"a": "z", "n": 2.125}], if_exists="append")
    with pytest.warns(transport.TransportWarning, match="decimal"):
        assert transport.get.reader(path).read()["n"].iloc[-1] == "2.1250"


@pytest.mark.parametrize("separator", [", ", " | "])
def test_an_append_keeps_the_spaces_beside_separators(tmp_path, separator):
    (path := tmp_path / "t.csv").write_text("n,a,b\n1,x,y\n".replace(",", separator))
    added = [{"n": 2, "a": " p ", "b": None}, {"n": None, "a": "q ", "b": "r s"}]
    transport.get.writer(path).write(added, if_exists="append")
    assert transport.get.reader(path).arrow().to_pylist() == [{"n": 1, "a": "x", "b": "y"}, *added]
