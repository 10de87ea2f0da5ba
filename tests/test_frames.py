import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import transport
from transport import DataError
from transport.frames import to_frame, to_table
from transport.testing.samples import SAMPLES
from transport.values.json_values import python_values


@pytest.mark.parametrize(
    ("values", "whole", "piece"),
    [
        (pa.array([1], pa.int16()), "int64", "Int64"),
        (pa.array([2**53 + 1, None]), "Int64", "Int64"),
        (pa.array([2**64 - 1], pa.uint64()), "uint64", "UInt64"),
        (pa.array([True]), "bool", "boolean"),
        (pa.array(["a", None]), "str", "str"),
        (pa.array([dt.date(1, 1, 1)]), "datetime64[s]", "datetime64[s]"),
        (pa.array([1000], pa.timestamp("ns")), "datetime64[us]", "datetime64[ns]"),
        (pa.array([1], pa.timestamp("ns", "UTC")), "datetime64[ns, UTC]", "datetime64[ns, UTC]"),
        (pa.array([Decimal("0.10")]), "float64", "float64"),
        (
            pa.array([Decimal("0.10")], pa.decimal128(20, 2)),
            "float64",
            "decimal128(20, 2)[pyarrow]",
        ),
        (pa.array([Decimal("12345678901234567.89")]), *["decimal128(19, 2)[pyarrow]"] * 2),
        (pa.array([[1, None]]), "object", "object"),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), "str", "str"),
    ],
)
def test_dtypes(values, whole, piece):
    table = pa.table({"v": values})
    assert str(to_frame(table)["v"].dtype) == whole
    assert str(to_frame(table, piece=True)["v"].dtype) == piece


@pytest.mark.parametrize("name", SAMPLES)
def test_values_survive_a_frame_which_can_be_assigned_to(name):
    table = pa.table({"v": SAMPLES[name]})
    frame = to_frame(table)
    assert python_values(to_table(frame)["v"]) == python_values(table["v"])
    frame.iloc[0:1, 0] = frame.iloc[1:2, 0].array
    assert python_values(to_table(frame)["v"])[0] == python_values(table["v"])[1]


def test_a_decimal_becomes_the_nearest_float():
    assert to_frame(pa.table({"v": [Decimal("0.100000")]}))["v"][0] == 0.1


def test_an_index_becomes_columns_unless_it_says_nothing():
    frame = pd.DataFrame({"id": [5, 6], "v": [1, 2]})
    assert to_table(frame[1:]).column_names == ["id", "v"]
    assert to_table(frame.set_index("id", drop=False)).column_names == ["id", "v"]
    assert to_table(frame.set_index("id")).to_pydict() == {"id": [5, 6], "v": [1, 2]}
    assert to_table(frame.describe()).column_names == ["index", "id", "v"]
    assert to_table(frame.groupby("id").agg(["min", "max"])).column_names == [
        "id",
        "v_min",
        "v_max",
    ]


def test_whatever_pandas_makes_can_be_written():
    frame = pd.DataFrame(
        {
            "bin": pd.cut([1, 9], [0, 5, 10]),
            "month": pd.PeriodIndex(["2024-01", None], freq="M"),
            "sparse": pd.arrays.SparseArray([0.0, np.nan]),
            "objects": pd.Series([np.int64(2**53 + 1), np.nan], dtype=object),
            "complex": [1 + 2j, 3j],
            7: [np.array([1, 2]), (3,)],
        }
    )
    assert to_table(frame).to_pydict() == {
        "bin": ["(0, 5]", "(5, 10]"],
        "month": ["2024-01", None],
        "sparse": [0.0, None],
        "objects": [2**53 + 1, None],
        "complex": ["(1+2j)", "3j"],
        "7": [[1, 2], [3]],
    }


def test_summaries_that_mix_times_with_other_values_become_text():
    frame = pd.DataFrame({"ward": ["a", "a"], "seen": pd.to_datetime(["2024-01-01", "2024-01-03"])})
    assert to_table(frame.describe())["seen"].to_pylist()[:2] == ["2", "2024-01-02T00:00:00"]
    assert to_table(frame.dtypes.to_frame("v"))["v"].to_pylist() == ["str", "datetime64[us]"]
    assert to_table(frame.groupby("ward").seen.unique().to_frame())["seen"].to_pylist() == [
        frame.seen.tolist()
    ]
    documents = pd.DataFrame({"v": [{"on": dt.date(2024, 1, 1)}, {"n": np.inf}]})
    assert python_values(to_table(documents)["v"]) == [{"on": "2024-01-01"}, {"n": "Infinity"}]


@pytest.mark.parametrize("value", [{1: "a", "1": "b"}, object()])
def test_objects_that_text_would_not_keep_are_refused(value):
    with pytest.raises(DataError, match="'v' holds"):
        to_table(pd.DataFrame({"v": [value]}))


def test_a_time_keeps_its_nanoseconds():
    table = pa.table({"v": pa.array([1], pa.time64("ns"))})
    assert to_table(to_frame(table)) == table


def test_an_index_never_carries_what_a_column_of_its_name_has_lost():
    frame = pd.DataFrame({"mrn": ["M1"]}).set_index("mrn", drop=False).assign(mrn="hidden")
    with pytest.raises(DataError, match="both named 'mrn'"):
        to_table(frame)
    assert to_table(pd.DataFrame({"index": [1]}, ["a"])).column_names == ["level_0", "index"]


@pytest.mark.parametrize("plugins", [[], ["dedupe"], ["autoincrement"]])
def test_repeated_column_names_are_refused(tmp_path, plugins):
    writer = transport.get.writer(tmp_path / "out.parquet", plugins=plugins)
    for data in pd.DataFrame([[1, 2]], columns=["a", "a"]), pa.table([[1], [2]], ["a", "a"]):
        with pytest.raises(transport.TransportError, match="several columns named 'a'"):
            writer.write(data)
