"""The type that a column of delimited text is given."""

import datetime as dt
import math
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.text_documents import read
from transport.contract import Scan
from transport.errors import DataError, NotFoundError, SettingsError

pytestmark = pytest.mark.usefixtures("any_block_size")
JAN_31, FEB_1 = dt.date(2024, 1, 31), dt.date(2024, 2, 1)


def column(cells, delimiter=",", **settings):
    rows = "".join(f"{row}{delimiter}{cell}\n" for row, cell in enumerate(cells))
    return read(f"id{delimiter}x\n{rows}", **settings)


def same(found, expected):
    return found == expected and list(map(type, found)) == list(map(type, expected))


@pytest.mark.parametrize(
    "cells",
    [
        ["00501", "12345"],
        ["12345", "00501"],
        ["+15550100", "+15550101"],
        ["0x1F", "12"],
        ["12E3", "7E999"],
        ["12E3", "15"],
        ["-007", "1"],
        ["01.5", "2.5"],
        ["NA", "None", "null", "Ann"],
        ["NA", "NA"],
        ["NaN"],
        ["INF", "inf"],
        ["T", "F"],
        ["Y", "N"],
        ["10:30", "11:45"],
        ["123 456 789", "987 654 321"],
        ["1.2.3", "1.10.0"],
        [" padded ", "text"],
        ["1" * 80, "2"],
        ["2024-01-31 10-12"],
        ["May", "June"],
    ],
)
def test_stays_text_without_a_warning(cells):
    result = column(cells)
    assert (result.columns["x"], result.warnings) == (cells, [])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5e3", "2.5E-07", "1e-05"], [1500.0, 2.5e-07, 1e-05]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["1", "18446744073709551615"], [1, 18446744073709551615]),
        (["-1", "18446744073709551615"], [Decimal(-1), Decimal(18446744073709551615)]),
        (["1234567890123456789012", "7"], [Decimal(1234567890123456789012), Decimal(7)]),
        (["1.125", "12345678901234567.89"], [Decimal("1.125"), Decimal("12345678901234567.89")]),
        (["9007199254740993", "0.5"], [Decimal(9007199254740993), Decimal("0.5")]),
        (["0.30000000000000004", "1.000000000000000056e-01"], [0.30000000000000004, 0.1]),
        (["1", "NA", "N/A", "NULL", '""', "2"], [1, None, None, None, None, 2]),
        (["NA", "NA", "NA", "NA", "NA", "2.5"], [None] * 5 + [2.5]),
        (["2024-01-31", "NA"], [JAN_31, None]),
        (["a", '""', ""], ["a", "", None]),
        (["true", "FALSE", "True", ""], [True, False, True, None]),
        (["0", "1"], [0, 1]),
        ([" 1 ", "2\t"], [1, 2]),
        ([".5", "-.5", "+0.5"], [0.5, -0.5, 0.5]),
        (["inf", "-Infinity", "1.5"], [math.inf, -math.inf, 1.5]),
        (["1.50", "2.25", "3.00"], [1.5, 2.25, 3.0]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (['"1,234.5"', "7"], [1234.5, 7.0]),
        (['"1,234"', '"1,234,567"'], [1234, 1234567]),
        (["0001-01-01", "9999-12-31"], [dt.date.min, dt.date.max]),
        (["9999-12-31T23:59:59.999999"], [dt.datetime.max]),
        (
            ["2024-01-31", "2024-01-31 10:30"],
            [dt.datetime(2024, 1, 31), dt.datetime(2024, 1, 31, 10, 30)],
        ),
        (["01/02/2024", "31/01/2024"], [FEB_1, JAN_31]),
        (["2/1/2024", "1/31/2024"], [FEB_1, JAN_31]),
        (["31.01.2024", "1.2.2024"], [JAN_31, FEB_1]),
        (["2024/01/31", "2024/2/1"], [JAN_31, FEB_1]),
        (["31 Jan 2024", "01-FEB-2024", "31JAN2024"], [JAN_31, FEB_1, JAN_31]),
        (['"January 31, 2024"'], [JAN_31]),
        (["01/01/2024"], [dt.date(2024, 1, 1)]),
        (
            ["1/31/2024 12:05 AM", "1/31/2024 1:05:09 PM"],
            [dt.datetime(2024, 1, 31, 0, 5), dt.datetime(2024, 1, 31, 13, 5, 9)],
        ),
        (["0001-01-01 00:00:00.0000000"], [dt.datetime.min]),
    ],
)
def test_typed_without_a_warning(cells, expected):
    result = column(cells)
    assert same(result.columns["x"], expected)
    assert result.warnings == []


def test_nan_stays_apart_from_null():
    first, second, third = column(["NaN", "", "1.5"]).columns["x"]
    assert (math.isnan(first), second, third) == (True, None, 1.5)


def test_nine_fraction_digits():
    moments = column(["2024-01-31T10:00:00", "2024-01-31T10:00:00.123456789"]).table["x"]
    assert moments.type == pa.timestamp("ns")
    assert moments.cast("int64").to_pylist() == [1706695200 * 10**9, 1706695200123456789]


def test_offsets_give_instants():
    cells = ["2024-06-01T10:00:00+05:00", "2024-06-01T05:00:00Z", "2024-06-01 05:00:00 UTC"]
    assert column(cells).columns["x"] == [dt.datetime(2024, 6, 1, 5, tzinfo=dt.UTC)] * 3


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,50", "1.234,5"], [1.5, 1234.5]),
        (["1.234", "1,5"], [1234.0, 1.5]),
        (["1.234", "1.5"], [1.234, 1.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234.567", "12"], [1234567, 12]),
        (["1 234,5", "1\u00a0000", "\u22122,5"], [1234.5, 1000.0, -2.5]),
        (["1'234.5"], [1234.5]),
        (["12345678901234567,89"], [Decimal("12345678901234567.89")]),
    ],
)
def test_numbers_in_a_semicolon_file(cells, expected):
    result = column(cells, ";")
    assert same(result.columns["x"], expected)
    assert result.warnings == []


@pytest.mark.parametrize(
    ("cells", "delimiter", "named"),
    [
        (["03/04/2024", "05/06/2024"], ",", "dayfirst="),
        (["2024-01-31T10:00:00Z", "2024-01-31T10:00:00"], ",", "zone"),
        (["31/01/2024", "01/31/2024"], ",", "date_format="),
        (["1/31/24"], ",", "date_format="),
        (["2024-02-30", "2024-02-01"], ",", "date_format="),
        (["0000-01-01"], ",", "null_values="),
        (["1.234", "5.678", "12"], ";", "decimal="),
        (["1,234", "5,678"], ";", "decimal="),
        (["1,5", "2.5"], ";", "decimal="),
        (["192.168.100.200"], ";", "decimal="),
        (['"1,2"', '"3,4"'], ",", "decimal="),
        (["1", "2", "unknown", "4"], ",", "line 4 of 't.csv'"),
        (["2024-01-31", "soon", "2024-02-01"], ",", "line 3 of 't.csv'"),
    ],
)
def test_stays_text_with_a_warning(cells, delimiter, named):
    result = column(cells, delimiter)
    assert result.columns["x"] == [cell.strip('"') for cell in cells]
    [warning] = result.warnings
    assert named in warning
    assert warning in result.notes


def test_numbers_that_may_be_codes():
    result = column(["250.1", "401.9", "250.10"])
    assert result.columns["x"] == [250.1, 401.9, 250.1]
    [warning] = result.warnings
    assert "types={'x': 'text'}" in warning
    assert column(["250.1", "401.90"]).warnings == []


def test_notes_say_why_codes_are_text():
    [note] = column(["00501", "12345"]).notes
    assert "'x' stays text" in note
    assert "leading zero" in note


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["1", "NA"], {"types": {"x": "text"}}, ["1", "NA"]),
        (["1", "2"], {"types": "text"}, ["1", "2"]),
        (["007", "+8", "NA"], {"types": {"x": int}}, [7, 8, None]),
        (["12E3", "1"], {"types": {"x": "float"}}, [12000.0, 1.0]),
        (["1,5", "2,25"], {"types": {"x": "decimal"}}, [Decimal("1.5"), Decimal("2.25")]),
        (["1,5"], {"types": {"x": "decimal(9,2)"}}, [Decimal("1.5")]),
        (["Y", "n"], {"types": {"x": "boolean"}}, [True, False]),
        (["31.01.2024"], {"types": {"x": "timestamp"}}, [dt.datetime(2024, 1, 31)]),
        (["10:30:00"], {"types": {"x": "time"}}, [dt.time(10, 30)]),
        (["01/02/2024"], {"dayfirst": True}, [FEB_1]),
        (["02/01/2024"], {"dayfirst": False}, [FEB_1]),
        (["31/01/24"], {"date_format": "%d/%m/%y"}, [JAN_31]),
        (["20240131"], {"date_format": {"x": "%Y%m%d"}}, [JAN_31]),
        (["202411"], {"date_format": "%Y%m%d"}, [202411]),
        (["1.234"], {"decimal": "."}, [1.234]),
        (["1.234"], {"decimal": ","}, [1234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"thousands": ","}, [1234]),
        (["1 234"], {"thousands": " "}, [1234]),
        (["-999", "1", " - "], {"null_values": [-999, "-"]}, [None, 1, None]),
        (["?", "Ann"], {"null_values": "?"}, [None, "Ann"]),
        (["1", "NA"], {"null_values": []}, ["1", "NA"]),
    ],
)
def test_settings_override(cells, settings, expected):
    result = column(cells, ";", **settings)
    assert same(result.columns["x"], expected)
    assert result.warnings == []


@pytest.mark.parametrize(
    ("cells", "settings", "error", "message"),
    [
        (["1", "2.75"], {"types": {"x": "integer"}}, DataError, "'x', row 2"),
        (["1,5", "secret"], {"types": {"x": "float"}}, DataError, "'x'.*line 3"),
        (["12345678901234567.89"], {"types": {"x": "float"}}, DataError, "'x', row 1"),
        (["03/04/2024"], {"types": {"x": "date"}}, DataError, "dayfirst="),
        (["31/02/2024"], {"date_format": {"x": "%d/%m/%Y"}}, DataError, "date_format="),
        (["1"], {"date_format": "dd/mm/yyyy"}, SettingsError, "strptime"),
        (["1"], {"types": {"xx": "text"}}, NotFoundError, "Did you mean 'x'"),
    ],
)
def test_settings_that_do_not_fit(cells, settings, error, message):
    with pytest.raises(error, match=message) as caught:
        column(cells, ";", **settings)
    assert "secret" not in str(caught.value)


def test_only_wanted_columns_are_judged():
    result = read("a,b\n1,03/04/2024\n", scan=Scan("t", columns=("a",)))
    assert (result.columns, result.warnings) == ({"a": [1]}, [])


@pytest.mark.parametrize("stray", ["-", ".", "-.", "--1", "1-2", "1/2", "1.2.3", "1.5-"])
def test_a_stray_among_long_decimals_keeps_them_text(stray):
    values = ["12345678901234567890.25", stray]
    assert read("n\n" + "\n".join(values)).columns == {"n": values}
