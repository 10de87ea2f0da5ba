import datetime as dt
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transport
from transport.contract import Notes, Scan
from transport.engine.cursor import Bookmark, Delivery, Tracker
from transport.values.json_values import decode, encode


def delivered(batches, bookmark, lookback=None, limit=None):
    """The rows that pass, and the bookmark as it comes back from storage."""
    tracker = Tracker(Scan("t", limit=limit), bookmark, Delivery(), lookback)
    rows = [row for batch in batches for row in tracker.new_rows(batch).to_pylist()]
    tracker.finish(Notes())
    return rows, Bookmark(**decode(encode(vars(tracker.bookmark()))))


@given(
    st.lists(
        st.tuples(
            st.lists(st.tuples(st.none() | st.integers(-3, 3), st.sampled_from("ab")), max_size=6),
            st.none() | st.integers(0, 4),
        ),
        max_size=6,
    ),
    st.integers(0, 3),
    st.randoms(use_true_random=False),
)
def test_every_row_passes_once_whatever_the_order_ties_nulls_and_limits(runs, lookback, random):
    source, target, bookmark, high = [], [], Bookmark("at"), 0
    for arrivals, limit in [*runs, ([], None)]:
        for step, what in arrivals:
            at = None if step is None else high + max(step, -lookback)
            high = high if at is None else max(high, at)
            source.append({"at": at, "what": what})
        random.shuffle(source)
        batches = [pa.Table.from_pylist(source[at : at + 3]) for at in range(0, len(source), 3)]
        rows, bookmark = delivered(batches, bookmark, Decimal(lookback), limit)
        assert limit is None or len(rows) <= limit
        target += rows
    assert Counter(map(repr, target)) == Counter(map(repr, source))


@pytest.mark.parametrize(
    "values",
    [
        pa.array([9, 10, 11]),
        pa.array([2**53, 2**53 + 1, 2**53 + 2]),
        pa.array([2**64 - 3, 2**64 - 2, 2**64 - 1], pa.uint64()),
        pa.array([0.1, 0.30000000000000004, 0.4]),
        pa.array([0.1, 0.3, 0.4], pa.float32()),
        pa.array([Decimal("12345678901234567.10") + Decimal(n) / 100 for n in (-1, 0, 1)]),
        pa.array([dt.date(1, 1, 1), dt.date(2024, 1, 1), dt.date(9999, 12, 31)]),
        pa.array([10**18 + n for n in range(3)], pa.timestamp("ns")),
        pa.array([10**15 + n for n in range(3)], pa.timestamp("us", "Asia/Tokyo")),
        pa.array([10**9 + n for n in range(3)], pa.timestamp("s")),
        pa.array(["A-1", "A-2", "B-1"]),
        pa.array(["8", "9", "10"]),
        pa.array(["008", "009", "010"]),
        pa.array(["2024-01-01T00:00:00Z", "2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00Z"]),
        pa.array(["A-1", "A-2", "B-1"]).dictionary_encode(),
    ],
    ids=lambda values: f"{values.type} {values[0]}",
)
def test_the_cursor_keeps_its_type_and_order(values):
    table = pa.table({"at": values, "n": [0, 1, 2]})
    _, bookmark = delivered([table[:2]], Bookmark("at"))
    since = bookmark.since(None)
    assert (
        since is None
        or type(values[2].as_py()).__name__ == "Timestamp"
        or since <= values[2].as_py()
    )
    rows, bookmark = delivered([table], bookmark)
    assert [row["n"] for row in rows] == [2]
    assert delivered([table], bookmark)[0] == []


def test_nan_and_empty_text_count_as_no_cursor():
    for values in ([1.0, float("nan")], ["2024-01-01", ""]):
        table = pa.table({"at": values})
        rows, bookmark = delivered([table], Bookmark("at"))
        assert len(rows) == 2
        assert len(delivered([table, table[1:]], bookmark)[0]) == 1


@pytest.mark.parametrize("text", ["03/04/2024", "Mon, 01 Jan 2024 10:00:00 GMT", "Jan 5, 2024"])
def test_dates_in_text_that_does_not_sort_are_refused(text):
    with pytest.raises(transport.DataError, match="does not sort by time"):
        delivered([pa.table({"at": [text]})], Bookmark("at"))


def test_a_cursor_that_changes_family_is_refused():
    _, bookmark = delivered([pa.table({"at": [1]})], Bookmark("at"))
    with pytest.raises(transport.DataError, match="numbers and text"):
        delivered([pa.table({"at": ["x"]})], bookmark)


def test_ties_are_recognised_when_columns_are_added_reordered_or_widened():
    _, bookmark = delivered([pa.table({"at": [1], "n": [5]})], Bookmark("at"))
    later = pa.table({"new": ["x", "y"], "n": [5.0, 5.5], "at": [1.0, 1.5]})
    rows, bookmark = delivered([later], bookmark)
    assert [row["new"] for row in rows] == ["y"]
    assert delivered([later], bookmark)[0] == []


def test_ties_that_a_dropped_column_makes_unrecognisable_are_not_doubled():
    _, bookmark = delivered([pa.table({"at": [1], "n": [5], "m": [6]})], Bookmark("at"))
    with pytest.raises(transport.DataError, match="'m' of 't' has gone"):
        delivered([pa.table({"at": [1], "n": [5]})], bookmark)


def test_ties_that_are_absent_for_a_run_are_still_known():
    table = pa.table({"at": [1, None]})
    _, bookmark = delivered([table], Bookmark("at"))
    _, bookmark = delivered([table[:0]], bookmark)
    assert delivered([table], bookmark)[0] == []


def test_a_longer_lookback_does_not_double_rows_that_were_not_remembered():
    table = pa.table({"at": [1, 5, 9]})
    _, bookmark = delivered([table], Bookmark("at"))
    assert delivered([table], bookmark, Decimal(100))[0] == []


@pytest.mark.parametrize("lookback", ["2 days", "48h", "P2D", dt.timedelta(days=2)])
@pytest.mark.parametrize("data_type", [pa.date32(), pa.timestamp("us"), pa.string()])
def test_a_reader_finds_late_rows_within_the_lookback(tmp_path, lookback, data_type):
    def save(*days):
        at = pa.array([f"2024-01-{day:02}" for day in days]).cast(data_type)
        pq.write_table(pa.table({"at": at, "day": days}), tmp_path / "t.parquet")

    save(9, 10)
    reader = transport.get.reader(tmp_path / "t.parquet", state="s", cursor="at", lookback=lookback)
    reader.read()
    reader.commit()
    save(7, 8, 9, 10, 11)
    assert list(reader.read().day) == [8, 11]


def test_reading_alone_never_moves_a_readers_bookmark(clinic):
    def reader(**settings):
        return transport.get.reader(**clinic.at("events"), state="mine", cursor="at", **settings)

    first = reader()
    assert len(first.read()) == len(first.read()) == 3
    next(first.chunks(1))
    first.commit()
    assert len(first.read()) == 3
    first.commit()
    clinic.insert("events", ("b", 20), ("c", 30))
    assert list(reader().read().what) == ["b", "c"]
    with pytest.raises(transport.SettingsError, match="another source, query or filter"):
        reader(filters=[("what", "==", "b")]).read()


def test_the_cursor_need_not_be_among_the_columns(clinic):
    reader = transport.get.reader(**clinic.at("visits"), state="s", cursor="at", columns=["id"])
    assert list(reader.read()) == ["id"]
    reader.commit()
    assert reader.read().shape == (0, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cursor": "at"}, "needs state="),
        ({"state": "s"}, "needs cursor="),
        ({"state": "s", "cursor": "att"}, "att"),
        ({"state": "s", "cursor": "at", "lookback": "soon"}, "length of time"),
        ({"state": "s", "cursor": "at", "lookback": "2h"}, "bare number"),
    ],
)
def test_a_readers_bookmark_settings_are_checked(clinic, settings, message):
    with pytest.raises(transport.TransportError, match=message):
        transport.get.reader(**clinic.at("visits"), **settings).read()


@pytest.mark.parametrize("per_chunk", [True, False])
def test_each_chunk_is_numbered_from_zero_whatever_the_plugin(clinic, per_chunk):
    plugin = transport.Plugin(per_chunk=per_chunk)(lambda frame: frame)
    chunks = transport.get.reader(**clinic.at("visits"), plugins=[plugin]).chunks(2)
    assert [list(chunk.index) for chunk in chunks] == [[0, 1], [0]]
