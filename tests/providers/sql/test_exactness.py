import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import transport
from tests.support.sql import on
from transport.values.json_values import json_column, python_values

ZONED = {"sqlite": "timestamptz", "mariadb": "timestamp(6) null"}
ZONELESS = {"mariadb": "datetime(6)"}


@pytest.fixture
def typed(db):
    db.run(
        "create table t (big bigint, small integer, ok boolean, day date, cost numeric(10,2), "
        f"note text, zoned {ZONED.get(db.dialect, 'timestamptz')}, "
        f"naive {ZONELESS.get(db.dialect, 'timestamp')})"
    )
    return db.writer(table="t")


def column(db, name, table="t"):
    return python_values(db.reader().arrow(table)[name])


def test_values_that_fit_are_cast_to_the_stored_type(db, typed):
    midnight = pd.Timestamp("2024-02-29")
    typed.write(
        pd.DataFrame(
            {"big": [1.0, None], "small": "2024", "ok": "f", "day": midnight, "cost": 1.1 * 3}
        )
    )
    assert column(db, "big") == [1, None]
    first = db.reader().arrow("t", columns=["small", "ok", "day", "cost"]).to_pylist()[0]
    assert first == {"small": 2024, "ok": False, "day": midnight.date(), "cost": Decimal("3.30")}


def test_values_that_would_change_are_refused(db, typed):
    misfits = [
        ("big", 2.75, "round="),
        ("big", "02134", "big"),
        ("cost", 1.239, "round="),
        ("day", pd.Timestamp("2024-01-01 13:00"), "round="),
        ("naive", pd.Timestamp("2024-01-01 00:00:00.000000001"), "round="),
        ("zoned", pd.Timestamp("2024-01-01 10:00"), "timezone="),
        ("naive", pd.Timestamp("2024-01-01 10:00Z"), "timezone="),
    ]
    if db.dialect == "postgresql":
        misfits.append(("note", "a\0b", "NUL"))
    for name, value, remedy in misfits:
        with pytest.raises(transport.DataError, match=f"'{name}'") as caught:
            typed.write(pd.DataFrame({name: [value]}))
        assert remedy in str(caught.value)
    assert column(db, "big") == []
    row = {"cost": 1.239, "zoned": dt.datetime(2024, 1, 1, 10)}
    typed.write([row], round=True, timezone="Europe/Berlin")
    assert column(db, "cost") == [Decimal("1.24")]
    assert column(db, "zoned") == [dt.datetime(2024, 1, 1, 9, tzinfo=dt.UTC)]


def test_pandas_types_get_fitting_columns(db):
    values = {
        "unsigned": 2**64 - 1,
        "decimal": Decimal("1234567890123456789012.000000000001"),
        "dict": {"a": 2**63},
        "list": [1, 2],
        "stay": dt.timedelta(days=400, microseconds=1),
        "category": "a",
    }
    frame = pd.DataFrame([values] * 30).astype({"unsigned": "uint64", "category": "category"})
    db.writer().write(frame, "t")
    for table in (db.reader().arrow("t"), db.reader().arrow(sql="select t.* from t")):
        assert {name: python_values(table[name])[0] for name in values} == values


def test_sql_compares_short_decimals_as_numbers(db):
    costs = [Decimal("9.99"), Decimal("10.00"), Decimal("0.01")]
    db.writer().write([{"cost": cost} for cost in costs], "t")
    assert column(db, "cost") == costs
    sql = "select cost from t where cost > 5 and cost + 0 < :top order by cost"
    assert db.reader().read(sql=sql, params={"top": Decimal("10.5")})["cost"].tolist() == [9.99, 10]
    long = Decimal("12345678901234567.891")
    db.writer().write([{"cost": long}], "t", schema_changes="add")
    assert column(db, "cost") == [*costs, long]


@on("postgresql")
def test_postgresql_types_are_exact_both_ways(db):
    cases = [
        (
            "numeric",
            "123456789012345678901234567890.123456789",
            Decimal("123456789012345678901234567890.123456789"),
        ),
        ("numeric(5,2)", "1.10", Decimal("1.10")),
        ("money", "12.34", Decimal("12.34")),
        ("oid", "4000000000", 4000000000),
        ("inet", "10.0.0.1", "10.0.0.1"),
        ("inet", "10.0.0.1/8", "10.0.0.1/8"),
        ("int4range", "[1,5)", "[1,5)"),
        ("timetz", "10:00:00+05:30", "10:00:00+05:30"),
        ("interval", "1 day -00:00:01.5", dt.timedelta(days=1, seconds=-1.5)),
        ("interval", "1 month 2 days", "P1M2D"),
        ("mood", "calm", "calm"),
        ("age", "7", 7),
        ("char(3)", "a", "a  "),
        ("real", "0.5", 0.5),
        ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("int[]", "{{1,2},{3,NULL}}", [[1, 2], [3, None]]),
        ("text[]", r'{"a,\"b\\",NULL,"NULL"}', ['a,"b\\', None, "NULL"]),
        (
            "jsonb",
            '{"n": 12345678901234567890.123456789}',
            {"n": Decimal("12345678901234567890.123456789")},
        ),
    ]
    columns = ", ".join(f"'{text}'::{name} as c{i}" for i, (name, text, _) in enumerate(cases))
    db.run(
        "create type mood as enum ('calm')",
        "create domain age as int",
        f"create table t as select {columns}",
        "create table u (like t)",
    )
    db.writer().write(db.reader().arrow("t"), "u", if_exists="upsert", key="c3")
    db.writer().write(db.reader().arrow("t"), "u", if_exists="upsert", key="c3")
    for table in (db.reader().arrow("u"), db.reader().arrow(sql="select t.* from t")):
        assert [python_values(values) for values in table.columns] == [[case[2]] for case in cases]
    with pytest.raises(transport.DataError) as caught:
        db.writer().write([{"c10": "Zebedee"}], "u")
    assert "Zebedee" not in str(caught.value)


@on("postgresql", "duckdb", "mariadb")
def test_values_outside_a_type_are_text_or_an_error(db):
    cases = [
        ("date", "infinity"),
        ("timestamp", "-infinity"),
        ("timestamptz", "infinity"),
        ("time", "24:00:00"),
    ]
    if db.dialect == "postgresql":
        cases += [
            ("numeric(5,2)", "NaN"),
            ("date", "0044-03-15 BC"),
            ("timestamp", "294276-01-01 00:00:00"),
        ]
    if db.dialect == "mariadb":
        cases = [("date", "0000-00-00"), ("datetime", "2024-00-00 00:00:00")]
    for number, (name, text) in enumerate(cases):
        db.run(f"create table t{number} (v {name})", f"insert into t{number} values ('{text}')")
        with pytest.warns(transport.TransportWarning, match="'v' was left as text"):
            assert column(db, "v", f"t{number}") == [text]
        with pytest.raises(transport.DataError, match="'v'"):
            list(db.reader().chunks(table=f"t{number}"))


@on("postgresql", "mariadb")
def test_a_column_with_few_digits_of_a_second_rounds_nothing(db):
    db.run(f"create table t (v {'datetime' if db.dialect == 'mariadb' else 'timestamp'}(2))")
    with pytest.raises(transport.DataError, match="'v'"):
        db.writer().write([{"v": dt.datetime(2024, 1, 1, 0, 0, 0, 123000)}], "t")
    db.writer().write([{"v": dt.datetime(2024, 1, 1, 0, 0, 0, 120000)}], "t")
    assert column(db, "v")[0].microsecond == 120000


@on("mariadb")
def test_mariadb_types_are_exact_both_ways(db):
    cases = [
        ("float", "1234567", 1234567.0),
        (
            "decimal(65,30)",
            "1.000000000000000000000000000001",
            Decimal("1.000000000000000000000000000001"),
        ),
        ("bigint unsigned", "18446744073709551615", 2**64 - 1),
        ("int(5) zerofill", "42", 42),
        ("tinyint(1)", "2", 2),
        ("bit(10)", "b'1000000001'", 513),
        ("time", "'-838:59:59'", -dt.timedelta(hours=838, minutes=59, seconds=59)),
        ("time", "'10:00:00'", dt.time(10)),
        ("year", "2024", 2024),
        ("enum('a','b')", "'b'", "b"),
        ("varchar(5) character set latin1", "'é'", "é"),
        ("json", "'[18446744073709551616]'", [2**64]),
    ]
    db.run(
        f"create table t ({', '.join(f'c{i} {case[0]}' for i, case in enumerate(cases))})",
        f"insert into t select {', '.join(case[1] for case in cases)} from seq_1_to_30",
    )
    db.writer().write(db.reader().arrow("t"), "t")
    for table in (db.reader().arrow("t"), db.reader().arrow(sql="select t.* from t")):
        assert [python_values(values) for values in table.columns] == [[c[2]] * 60 for c in cases]
    ordered = db.reader().read(sql="select c0, seq from t, seq_1_to_3 order by seq desc")
    assert ordered["seq"].is_monotonic_decreasing
    for row in ({"c9": "1"}, {"c10": "🙂"}, {"c0": float("inf")}):
        with pytest.raises(transport.DataError):
            db.writer().write([row] * 30, "t")


@pytest.mark.parametrize("db", ["mariadb"], indirect=True)
def test_mariadb_rows_of_any_length(db):
    lengths = [0, 250, 251, 65_535, 65_536, 15_000_000]
    rows = " union all ".join(
        f"select repeat('a', {n}) as a, repeat('b', {n}) as b" for n in lengths
    )
    table = db.reader().arrow(sql=rows)
    assert table.to_pylist() == [{"a": "a" * n, "b": "b" * n} for n in lengths]


@on("duckdb")
def test_duckdb_types_are_exact(db):
    db.run("create table t (id int)")
    cases = {
        f"{2**127 - 1}::hugeint": 2**127 - 1,
        "sum(2)": 2,
        "interval 36 hour": dt.timedelta(hours=36),
        "'10:00:00+05:30'::timetz": "10:00:00+05:30",
        "'101'::bit": "101",
        "[{'a': 9007199254740993}]": [{"a": 9007199254740993}],
        "'a'::enum('a')": "a",
        "null": None,
    }
    table = db.reader().arrow(sql=f"select {', '.join(cases)}")
    assert [python_values(values)[0] for values in table.columns] == list(cases.values())


@on("sqlite")
def test_sqlite_columns_of_mixed_type_keep_every_value(db):
    db.run(
        "create table t (x real, late integer, raw, day date)",
        "insert into t with recursive n(i) as (select 1 union all select i + 1 from n limit 70000) "
        "select 1234567.891, null, 1, '2024-01-01' from n",
        "insert into t values ('', 9007199254740993, x'00', 'unknown')",
    )
    frame = db.reader().read("t", columns=["x", "late", "day"])
    assert frame.iloc[0][["x", "day"]].tolist() == [1234567.891, "2024-01-01"]
    assert frame.iloc[-1].tolist() == ["", 9007199254740993, "unknown"]
    chunks = list(db.reader().chunks(rows=50_000, table="t", columns=["x", "late", "day"]))
    assert pd.concat(chunks, ignore_index=True).equals(frame)
    raw = db.reader().read("t")["raw"]
    assert (raw.iloc[0], raw.iloc[-1]) == (1, b"\0")


@on("sqlite")
def test_sqlite_affinity_changes_no_value(db):
    db.run("create table t (code string, amount numeric)")
    for row in ({"code": "00501"}, {"amount": Decimal("12345678901234567.89")}):
        with pytest.raises(transport.DataError, match="lose"):
            db.writer().write([row], "t")
    with pytest.raises(transport.DataError, match="NaN"):
        db.writer().write(pa.table({"x": [float("nan")]}), "u")


@on("sqlite")
@pytest.mark.parametrize("spelling", ["2024-01-01 10:00:00.000000", "2024-01-01T10:00:00Z"])
def test_sqlite_upserts_on_times_that_another_program_spelled(db, spelling):
    db.run("create table t (at datetime, n integer)", f"insert into t values ('{spelling}', 1)")
    row = {"at": dt.datetime.fromisoformat(spelling), "n": 2}
    db.writer().write([row], "t", if_exists="upsert", key="at")
    assert db.run("select * from t") == [(spelling, 2)]


@on("sqlite")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_sqlite_packed_reads_equal_plain_ones(db, encoding):
    db.run(f"pragma encoding = '{encoding}'", "create table other (id int)")
    random = np.random.default_rng(0)
    columns = {
        "x": random.integers(0, 2**63 - 2**53, 3000).view(np.float64),
        "n": pa.array(random.integers(-(2**63), 2**63, 3000), mask=random.random(3000) < 0.1),
        "text": ['a\0\\"\n🙂', None, "[1]"] * 1000,
        "simple": ["é,", "", "null"] * 1000,
        "blobbed": [None] * 2999 + ["a"],
        "endless": [1.0] * 2999 + [float("inf")],
        "fraction": range(3000),
    }
    db.writer().write(pa.table(columns), "t")
    db.run("update t set blobbed = x'00', fraction = 1.5 where rowid = 2000")
    packed, plain = db.reader().arrow("t"), db.reader().arrow(sql="select t.* from t")
    assert db.reader().arrow(sql="select * from t").schema == packed.schema == plain.schema
    assert packed.to_pylist() == plain.to_pylist()
    assert packed["x"].to_pylist() == columns["x"].tolist()


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
TEXT |= st.sampled_from(["\\N", "NULL", "\\.", "a\tb\r\n", "%s", "1e5"])
MOMENT = st.datetimes()
COLUMNS = {
    "integer": (st.integers(-(2**63), 2**63 - 1), pa.int64()),
    "float": (st.floats(allow_nan=False, allow_infinity=False), pa.float64()),
    "boolean": (st.booleans(), pa.bool_()),
    "text": (TEXT, pa.string()),
    "bytes": (st.binary(max_size=8), pa.binary()),
    "date": (st.dates(), pa.date32()),
    "time": (st.times(), pa.time64("us")),
    "naive": (MOMENT, pa.timestamp("us")),
    "zoned": (MOMENT, pa.timestamp("us", "UTC")),
    "decimal": (st.decimals(-(10**19), 10**19, places=8), pa.decimal128(28, 8)),
    "duration": (st.timedeltas(dt.timedelta(-(10**6)), dt.timedelta(10**6)), pa.duration("us")),
    "json": (st.dictionaries(TEXT, st.integers() | TEXT, max_size=2) | TEXT, None),
}
ROWS = st.lists(
    st.tuples(*(values | st.none() for values, _ in COLUMNS.values())), min_size=1, max_size=6
)


@settings(max_examples=10)
@given(
    rows=ROWS,
    without=st.sampled_from([(), ("decimal", "duration")]),
    mode=st.sampled_from(["append", "upsert"]),
)
def test_generated_rows_come_back_unchanged(db, rows, without, mode):
    # Enough rows for the bulk paths. Without the two types that need text, COPY is binary.
    rows = rows * 21
    columns = {"id": pa.array(range(len(rows)))}
    for (name, (_, data_type)), values in zip(
        COLUMNS.items(), zip(*rows, strict=True), strict=True
    ):
        if name not in without:
            columns[name] = pa.array(values, data_type) if data_type else json_column(values)
    written, writer = pa.table(columns), db.writer(table="t")
    writer.execute("drop table if exists t")
    writer.write(written[:0], key="id")
    writer.write(written, if_exists=mode, key="id")
    found = db.reader().arrow("t").sort_by("id")
    for name in columns:
        assert python_values(found[name]) == python_values(written[name]), name
