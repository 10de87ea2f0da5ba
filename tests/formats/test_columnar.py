import datetime as dt
import io
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transport
from transport.contract import Notes, Scan
from transport.formats import documents
from transport.formats.base import Document, FormatOptions
from transport.values.filters import checked, matching

TYPED = ["t.parquet", "t.feather"]


def scanned(content, **scan):
    document = Document("t.parquet", lambda: io.BytesIO(content))
    return pa.concat_tables(documents.read(document, FormatOptions(), Scan("t", **scan), Notes()))


def parquet(table, **settings):
    file = io.BytesIO()
    pq.write_table(table, file, **settings)
    return file.getvalue()


def test_columns_and_filters_are_pushed_down():
    days = [dt.date(2024, 1, 1) + dt.timedelta(days=n) for n in range(100)]
    content = parquet(pa.table({"id": range(100), "day": days, "x": days}), row_group_size=10)
    filters = (("day", ">=", "2024-02-10"), ("id", "in", (5, 45, 71)))
    table = scanned(content, columns=("id", "day"), filters=filters)
    assert table.column_names == ["id", "day"]
    assert table["id"].to_pylist() == [*range(40, 50), *range(70, 80)]


NUMBERS = st.none() | st.sampled_from([-1.0, -0.0, 0.0, 1.5, 2.0, float("nan"), float("inf")])


@given(
    st.lists(NUMBERS, min_size=1, max_size=8),
    st.sampled_from(["==", "!=", "<", ">=", "in", "not in"]),
    NUMBERS,
)
def test_pushdown_drops_no_matching_row(values, operator, value):
    table = pa.table({"row": range(len(values)), "n": pa.array(values, pa.float64())})
    filters = checked([("n", operator, [value] if operator.endswith("in") else value)])
    pushed = scanned(parquet(table, row_group_size=2), filters=filters)
    assert matching(pushed, filters)["row"] == matching(table, filters)["row"]


@pytest.mark.parametrize("name", TYPED)
def test_types_come_back(tmp_path, name):
    table = pa.table(
        {
            "small": pa.array([1], pa.int8()),
            "unsigned": pa.array([2**64 - 1], pa.uint64()),
            "single": pa.array([0.1], pa.float32()),
            "nanoseconds": pa.array([1], pa.timestamp("ns", "Europe/Berlin")),
            "long": pa.array([Decimal("1" * 50)], pa.decimal256(50, 0)),
            "nested": [{"a": [1, None], "b": {"c": "x"}}],
            "nested.a": [2],
            "nothing": pa.nulls(1),
        }
    )
    transport.get.writer(tmp_path / name).write(table)
    reader = transport.get.reader(tmp_path / name)
    assert reader.arrow().equals(table)
    assert reader.arrow(columns=["nested.a"], types={"nested.a": "text"}).to_pylist() == [
        {"nested.a": "2"}
    ]


def test_an_index_that_pandas_keeps_in_the_metadata_is_a_column(tmp_path):
    frame = pd.DataFrame({"age": [40, 50, 60]}, pd.RangeIndex(101, 104, name="id"))
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=1)
    found = transport.get.reader(tmp_path / "t.parquet").read(filters=[("age", ">", 40)])
    assert found.to_dict("list") == {"id": [102, 103], "age": [50, 60]}


def test_old_spark_times_do_not_wrap_round():
    table = pa.table({"at": [dt.datetime(9999, 12, 31)]})
    content = parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert scanned(content).to_pydict() == table.to_pydict()


def test_arrows_stream_format_and_repeated_names(tmp_path):
    table = pa.table([[1], [2]], ["a", "a"])
    with pa.ipc.new_stream(tmp_path / "t.arrow", table.schema) as stream:
        stream.write_table(table)
    assert transport.get.reader(tmp_path / "t.arrow").arrow().to_pydict() == {"a": [1], "a_2": [2]}


@pytest.mark.parametrize("name", TYPED)
def test_a_cut_off_file_is_an_error(tmp_path, name):
    path = tmp_path / name
    transport.get.writer(path).write({"id": range(100)})
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(transport.DataError, match="cut off"):
        transport.get.reader(path).read()


def test_only_repeating_parquet_columns_get_a_dictionary(tmp_path):
    names = pa.array([f"n{n}" for n in range(5000)])
    table = pa.table(
        {"id": range(5000), "ward": ["a", "b"] * 2500, "name": names.dictionary_encode()}
    )
    transport.get.writer(tmp_path / "t.parquet").write(table)
    group = pq.read_metadata(tmp_path / "t.parquet").row_group(0)
    assert [group.column(n).has_dictionary_page for n in range(3)] == [False, True, True]
    assert pq.read_table(tmp_path / "t.parquet").equals(table)
