import datetime as dt
import time

import pyarrow as pa
import pytest

import transport
from transport.contract import Activation, Batch, Checkpoint
from transport.engine.batches import gathered, rechunked, without_versions
from transport.prefetch import prefetched


@pytest.fixture
def clinic(tmp_path):
    writer = transport.get.writer(tmp_path / "clinic.db")
    writer.write(
        {
            "id": [1, 2, None],
            "ssn": ["a", "b", None],
            "seen": [dt.date(2024, 1, d) for d in (1, 2, 3)],
        },
        table="users",
    )
    writer.write({"id": [7]}, table="orders")
    return transport.get.reader(tmp_path / "clinic.db")


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        (None, {"users": ["id", "ssn", "seen"], "orders": ["id"]}),
        (["orders", "users.*", "!users.ssn"], {"orders": ["id"], "users": ["id", "seen"]}),
        (["*.id"], {"orders": ["id"], "users": ["id"]}),
        (["!users"], {"orders": ["id"]}),
    ],
)
def test_select(clinic, select, expected):
    assert {name: list(frame) for name, frame in clinic.read_all(select).items()} == expected


@pytest.mark.parametrize("pattern", ["user", "!users.snn"])
def test_a_pattern_that_matches_nothing_is_an_error(clinic, pattern):
    with pytest.raises(transport.NotFoundError, match="Did you mean"):
        clinic.read_all(["orders", pattern])


@pytest.mark.parametrize(
    ("condition", "days"),
    [
        (("id", "=", 1), [1]),
        (("id", "!=", 1), [2]),
        (("id", ">", 1.5), [2]),
        (("id", "==", None), [3]),
        (("ssn", "in", {"b"}), [2]),
        (("ssn", "not in", ["b"]), [1, 3]),
        (("id", "in", []), []),
        (("seen", ">=", "2024-01-02"), [2, 3]),
        (("seen", "<", dt.datetime(2024, 1, 2, 9)), [1, 2]),
    ],
)
def test_filters(clinic, condition, days):
    frame = clinic.read("users", columns="seen", filters=[condition])
    assert frame["seen"].dt.day.tolist() == days


def test_a_filter_value_of_another_type_is_an_error(clinic):
    with pytest.raises(transport.SettingsError, match="'ssn' is text"):
        clinic.read("users", filters=[("ssn", "==", 1)])


def test_only_the_active_version_is_live():
    events = [
        Batch("t", pa.table({"id": [1]}), version=1),
        Checkpoint({"n": 1}),
        Batch("t", pa.table({"id": [2]}), version=2),
        Activation("t", 2),
    ]
    for regroup in (gathered, without_versions):
        *earlier, last = regroup(events)
        assert [n for e in earlier if isinstance(e, Batch) for n in e.data["id"].to_pylist()] == [2]
        assert last == Checkpoint({"n": 1})


def test_rechunking_keeps_order():
    tables = [pa.table({"n": range(start, end)}) for start, end in [(0, 1), (1, 8), (8, 9)]]
    assert [t["n"].to_pylist() for t in rechunked(tables, 4)] == [[0, 1, 2, 3], [4, 5, 6, 7], [8]]


def test_a_consumer_that_stops_cancels_and_closes_the_read():
    happened = []

    def items():
        try:
            yield 1
            while "cancelled" not in happened:
                time.sleep(0.01)
            yield 2
        finally:
            happened.append("closed")

    ahead = prefetched(items(), lambda: happened.append("cancelled"))
    assert next(ahead) == 1
    ahead.close()
    assert happened == ["cancelled", "closed"]
