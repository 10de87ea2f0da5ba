import datetime as dt
import uuid
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import transport
from transport.contract import Batch, Plan
from transport.providers.iceberg.catalog import open_catalog
from transport.testing import Conformance, Store


class TestIceberg(Conformance):
    @pytest.fixture
    def store(self, iceberg):
        return Store(iceberg, returns={"duration": "text"})


@pytest.fixture
def writer(iceberg):
    return transport.get.writer(**iceberg)


@pytest.fixture
def catalog(writer):
    with closing(open_catalog(writer.endpoint.options, writing=True)) as opened:
        yield opened


def held(settings, **more):
    return transport.get.reader(**settings, **more).arrow().sort_by("id").to_pydict()


@pytest.mark.parametrize("partitioned", [False, True])
def test_each_write_is_one_snapshot(iceberg, writer, catalog, partitioned):
    writer.write({"id": [1, 2], "ward": ["A", "B"], "n": [1, 1]})
    if partitioned:
        with catalog.load_table("default.t").update_spec() as spec:
            spec.add_identity("ward")
    writer.write({"id": [3, 4], "ward": ["A", "B"], "n": [1, 1]})
    changes = [pa.table({"id": [3, 5], "n": [7, 7]}), pa.table({"id": [5, 2], "n": [8, 8]})]
    writer.write(iter(changes), if_exists="upsert", key="id")
    upserted = {"id": [1, 2, 3, 4, 5], "ward": [*"ABAB", None], "n": [1, 8, 7, 1, 8]}
    assert held(iceberg) == upserted
    writer.write({"id": [9], "ward": ["C"], "n": [0]}, if_exists="replace")
    assert held(iceberg)["id"] == [9]
    snapshots = catalog.load_table("default.t").snapshots()
    assert [s.summary["total-records"] for s in snapshots] == ["2", "4", "5", "1"]
    assert held(iceberg, snapshot_id=snapshots[2].snapshot_id) == upserted


def test_a_scan_opens_only_the_files_that_may_match(iceberg, writer, catalog):
    def row(n):
        moment = dt.datetime(2024, 1, n, tzinfo=dt.UTC)
        return {
            "id": n,
            "at": moment,
            "day": moment.date(),
            "cost": Decimal(f"{n}.5"),
            "s": f"s{n}",
        }

    writer.write([row(1)])
    (first,) = catalog.load_table("default.t").scan().plan_files()
    writer.write([row(2), row(3)])
    Path(first.file.file_path.removeprefix("file://")).unlink()
    for condition in [
        ("id", ">", 2),
        ("at", ">=", "2024-01-03"),
        ("day", "==", dt.date(2024, 1, 3)),
        ("cost", ">", 2.5),
        ("s", "in", ["s3", "s4"]),
    ]:
        assert held(iceberg, filters=[condition], columns=["id"]) == {"id": [3]}


def test_filters_keep_nulls_and_fractions_as_elsewhere(iceberg, writer):
    writer.write(pa.table({"id": [1, 2, 3], "s": ["a", None, "b"]}))
    assert held(iceberg, filters=[("s", "not in", ["a"])])["id"] == [2, 3]
    assert held(iceberg, filters=[("id", "<", 2.5)])["id"] == [1, 2]
    assert held(iceberg, filters=[("id", "<", 10**30), ("s", "==", None)])["id"] == [2]


def test_a_stored_column_widens_with_its_values(iceberg, writer):
    writer.write({"dose": [2**53 + 1], "id": [1], "tags": [["a"]]})
    writer.write({"dose": [2.5], "id": [2], "tags": [["b"]]}, schema_changes="add")
    assert list(held(iceberg).items()) == [
        ("dose", [2**53 + 1, Decimal("2.5")]),
        ("id", [1, 2]),
        ("tags", [["a"], ["b"]]),
    ]


def test_nanoseconds_are_refused(writer):
    with pytest.raises(transport.DataError, match="round=True"):
        writer.write(pa.table({"at": pa.array([1], pa.timestamp("ns"))}))


def test_an_upsert_fails_if_another_writer_got_in_between(iceberg, writer):
    writer.write({"id": [1]})
    with pytest.raises(transport.StoreError, match="Another writer"), writer.transaction():  # noqa: PT012
        writer.write({"id": [2]}, if_exists="upsert", key="id")
        transport.get.writer(**iceberg).write({"id": [2]})
    assert held(iceberg)["id"] == [1, 2]


def test_writing_goes_on_after_a_commit(iceberg, writer):
    sink, schema = writer.sink, pa.schema({"id": pa.int64()})
    sink.prepare(Plan("t", "upsert", schema, create=True, key=("id",)))
    for ids in ([1, 2], [2, 3]):
        sink.write(Batch("t", pa.table({"id": ids}), ("id",)))
        sink.commit(None)
    sink.close()
    assert held(iceberg)["id"] == [1, 2, 3]


def test_a_reader_makes_no_catalog(iceberg, tmp_path):
    with pytest.raises(transport.NotFoundError, match="no catalog"):
        held(iceberg)
    assert not list(tmp_path.iterdir())


def test_a_table_that_others_made_keeps_its_types_and_rules(iceberg, writer, catalog):
    address = pa.struct({"zip": pa.string()})
    columns = [pa.field("id", pa.int32(), nullable=False), ("u", pa.uuid()), ("address", address)]
    catalog.create_namespace("default")
    before = catalog.create_table("default.t", pa.schema(columns)).schema()
    row = {"id": 1, "u": uuid.uuid4(), "address": {"zip": "00501"}}
    writer.write([row])
    writer.write([{**row, "id": 2}], if_exists="upsert", key="id")
    with pytest.raises(transport.DataError, match="'id' is required"):
        writer.write([{"address": {"zip": "1"}}])
    frame = transport.get.reader(**iceberg).read(filters=[("id", "==", 1), ("u", "!=", "")])
    assert frame.to_dict("records") == [{**row, "u": str(row["u"])}]
    assert catalog.load_table("default.t").schema() == before
