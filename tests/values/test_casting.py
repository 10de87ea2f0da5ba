import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transport import DataError
from transport.testing.samples import SAMPLES
from transport.values.casting import Leeway, cast_exact
from transport.values.json_values import python_values
from transport.values.kinds import parse_type
from transport.values.objects import column_from_objects
from transport.values.settling import settled
from transport.values.text import to_text
from transport.values.unify import concat

NOON = dt.datetime(2024, 6, 1, 12)
NOON_UTC = NOON.replace(tzinfo=dt.UTC)


def cast(values, name, **leeway):
    column = column_from_objects(values, "v")
    return python_values(cast_exact(column, parse_type(name), "v", Leeway(**leeway)))


@pytest.mark.parametrize(
    ("value", "name", "expected"),
    [
        (1.0, "integer", 1),
        ("2024", "int32", 2024),
        ("9007199254740993", "integer", 2**53 + 1),
        ("f", "boolean", False),
        (1.1 * 3, "decimal(10,2)", Decimal("3.30")),
        (0.1, "decimal(38,20)", Decimal("0.1")),
        (1.1 * 3, "decimal(38,18)", Decimal("3.3000000000000003")),
        (0.1 + 0.2, "decimal(38,16)", Decimal("0.3")),
        (1 / 3000, "decimal(38,18)", Decimal("0.000333333333333333")),
        (1.000000000000002, "integer", 1),
        (float("-inf"), "json", "-Infinity"),
        ([1.5, float("inf")], "text", '[1.5,"Infinity"]'),
        (Decimal("0.1"), "float", 0.1),
        (Decimal("5.00"), "integer", 5),
        (0.1, "float32", pytest.approx(0.1)),
        (dt.datetime(2024, 6, 1), "date", dt.date(2024, 6, 1)),
        ("2024-06-01T17:00:00+05:00", "timestamptz", NOON_UTC),
        ("12:00:00.5", "time", dt.time(12, 0, 0, 500000)),
        ('{"a": 1}', "json", {"a": 1}),
        ("123", "json", "123"),
        (Decimal("1E-10"), "text", "0.0000000001"),
    ],
)
def test_a_value_that_fits_is_cast(value, name, expected):
    assert cast([value, None], name) == [expected, None]


@pytest.mark.parametrize(
    ("fits", "misfit", "name", "remedy"),
    [
        (2.0, 2.75, "integer", "round=True"),
        ("1", "02134", "integer", ""),
        ("1", "0x1F", "integer", ""),
        ("1", "", "integer", ""),
        ("1", "7E999", "float", "round=True"),
        ("1", "12345678901234567.89", "float", "round=True"),
        (1, 2**53 + 1, "float", "round=True"),
        (1, 2**31, "int32", ""),
        ("1", "e500", "integer", ""),
        (1.0, 2.0**63, "integer", ""),
        (1.0, 1234567890123456.5, "integer", "round=True"),
        (Decimal(1), Decimal(10**30), "decimal(38,18)", ""),
        (1.0, 1e30, "decimal(38,18)", ""),
        ("10:00", "01", "time", ""),
        (1.25, 1.239, "decimal(10,2)", "round=True"),
        (1.25, float("inf"), "decimal(10,2)", ""),
        (1, 10**9, "decimal(10,2)", ""),
        (0.5, 1234567.891, "float32", "round=True"),
        (1, 2, "boolean", ""),
        (dt.datetime(2024, 6, 1), NOON, "date", "round=True"),
        (None, NOON, "timestamptz", "timezone="),
        (None, NOON_UTC, "timestamp", "timezone="),
        ("2024-06-01", "2024-06-01T00:00:00.000000001", "timestamp", "round=True"),
    ],
)
def test_a_value_that_would_change_names_its_row_and_not_itself(fits, misfit, name, remedy):
    with pytest.raises(DataError, match=f"'v', row 3.*{remedy}") as raised:
        cast([fits, fits, misfit, fits], name)
    assert len(str(misfit)) < 3 or str(misfit) not in str(raised.value)


def test_leeway_permits_rounding_and_zones():
    assert cast([1.239, 1.005], "decimal(10,2)", round=True) == [Decimal("1.24"), Decimal("1.01")]
    assert cast([2.75], "integer", round=True) == [3]
    assert cast([NOON], "timestamptz", timezone="Europe/Berlin") == [NOON_UTC.replace(hour=10)]
    assert cast([NOON_UTC], "timestamp", timezone="Europe/Berlin") == [NOON.replace(hour=14)]


def test_times_and_durations_are_rounded_and_not_cut():
    assert cast(["00:00:00.0000019"], "time", round=True) == [dt.time(microsecond=2)]
    assert cast([dt.timedelta(seconds=-1.6)], "duration[s]", round=True) == [dt.timedelta(0, -2)]


@pytest.mark.parametrize("year", [2024, 2050, 9000])
def test_summer_time_holds_in_any_year(year):
    times = [NOON, None, NOON.replace(year=year), NOON.replace(year=year, month=1)]
    instants = [time and time.replace(tzinfo=ZoneInfo("Europe/Berlin")) for time in times]
    assert cast(times, "timestamptz", timezone="Europe/Berlin") == instants
    assert cast(instants, "timestamp", timezone="Europe/Berlin") == times


@pytest.mark.parametrize(
    "time", [dt.datetime(2024, 3, 31, 2, 30), dt.datetime(2050, 10, 30, 2, 30)]
)
def test_a_time_that_the_clock_skipped_or_repeated_is_refused(time):
    with pytest.raises(DataError, match=r"row 2.*clock skipped"):
        cast([NOON, time], "timestamptz", timezone="Europe/Berlin")


@given(
    st.lists(st.tuples(st.integers(-(10**12), 10**12), st.integers(-14, 20)), min_size=1),
    st.sampled_from([0, 2, 9, 18, 30]),
)
def test_a_float_is_cast_to_a_decimal_exactly_when_its_digits_fit(parts, scale):
    numbers = [Decimal(digits).scaleb(exponent).normalize() for digits, exponent in parts]
    fit = [n for n in numbers if n.as_tuple().exponent >= -scale and abs(n) < 10 ** (38 - scale)]
    assert cast([float(number) for number in fit], f"decimal(38,{scale})") == fit
    for number in set(numbers) - set(fit):
        with pytest.raises(DataError):
            cast([float(number)], f"decimal(38,{scale})")


@pytest.mark.parametrize(
    ("given_type", "expected"),
    [(np.int32, pa.int32()), ("Int64", pa.int64()), ("datetime64[ns]", pa.timestamp("ns"))],
)
def test_dtypes_name_types(given_type, expected):
    assert parse_type(given_type) == expected


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"bytes"}))
def test_text_casts_back_to_the_same_values(name):
    column = pa.table({"v": SAMPLES[name]})["v"]
    assert python_values(cast_exact(to_text(column), column.type, "v")) == python_values(column)


@pytest.mark.parametrize(
    "values",
    [
        [2**53 + 1, 0.5],
        [2**64 - 1, None],
        [10**22, -1],
        [10**90],
        [1.5, True],
        [1, "a"],
        [[1, 2], 3],
        [{"a": 2**70}, {"b": [None]}],
        [{"at": NOON}],
    ],
)
def test_objects_keep_their_values(values):
    kept = python_values(column_from_objects(values, "v"))
    assert kept == values
    assert [isinstance(value, bool) for value in kept] == [isinstance(v, bool) for v in values]


def test_dates_beside_times_are_not_cut_and_mixed_zones_are_refused():
    mixed = column_from_objects([dt.date(2024, 6, 1), NOON], "v")
    assert mixed.to_pylist() == [dt.datetime(2024, 6, 1), NOON]
    with pytest.raises(DataError, match="'v' holds datetime and zoned datetime"):
        column_from_objects([NOON, NOON_UTC], "v")


SCALARS = st.sampled_from(
    [
        st.integers(-(2**70), 2**70),
        st.integers(0, 9),
        st.integers(-9999, 9999).map(lambda n: n / 8),
        st.decimals(-(10**20), 10**20, places=3),
        st.sampled_from(["a", "007", "1"]),
        st.booleans(),
        st.none(),
    ]
)


@given(
    st.lists(SCALARS.flatmap(lambda s: st.lists(s, min_size=1, max_size=4)), min_size=1, max_size=4)
)
def test_pieces_of_different_types_join_unchanged_whole_or_spooled(pieces):
    tables = [pa.table({"v": column_from_objects(piece, "v")}) for piece in pieces]
    whole = concat(tables)

    def exact(values):
        return [v if v is None or isinstance(v, str | bool) else Decimal(str(v)) for v in values]

    written = exact(value for piece in pieces for value in piece)
    assert exact(python_values(whole["v"])) == written
    spooled = pa.concat_tables(settled(tables))
    assert exact(python_values(spooled["v"])) == written
    assert spooled.schema == whole.schema


def test_documents_are_cast_to_nested_types_leaf_by_leaf():
    fields = {"mg": pa.decimal128(5, 2), "on": pa.list_(pa.date32())}
    rows = [{"mg": 1.1, "on": ["2024-06-01", None]}, None, {"mg": None, "on": None}]
    first = {"mg": Decimal("1.10"), "on": [NOON.date(), None]}
    assert cast(rows, pa.struct(fields)) == [first, *rows[1:]]
    for misfit in {"mg": 1.111, "on": []}, {"mg": "1", "on": []}, {"mg": 1, "on": [], "x": 1}:
        with pytest.raises(DataError, match="row 4"):
            cast([*rows, misfit], pa.struct(fields))
