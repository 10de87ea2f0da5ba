import datetime as dt
import uuid
from decimal import Decimal

import pymongo
import pytest
from bson import Binary, Decimal128, Int64, ObjectId

import transport
from transport.contract import Notes, Scan
from transport.testing import Conformance, Store

pytestmark = pytest.mark.slow
MOMENT = dt.datetime(2024, 3, 1, 9, 0, 0, 123000, dt.UTC)


@pytest.fixture
def settings(mongodb):
    return {**mongodb, "collection": "c"}


@pytest.fixture
def collection(mongodb):
    with pymongo.MongoClient(mongodb["host"], mongodb["port"], tz_aware=True) as client:
        yield client[mongodb["db"]]["c"]


class TestMongo(Conformance):
    @pytest.fixture
    def store(self, settings):
        return Store(
            settings,
            returns=dict.fromkeys(["date", "time", "duration"], "text"),
            refuses=("timestamp", "timestamptz"),
            keeps_empty_columns=False,
            own_columns=("_id",),
        )


def test_bson_values_survive_a_copy(settings, collection):
    inner = {"by": ObjectId(), "at": MOMENT, "raw": b"\0", "n": [Int64(2**53 + 1), float("inf")]}
    price = Decimal128("12345678901234567890.12")
    document = {"_id": ObjectId(), "ref": ObjectId(), "price": price, "at": MOMENT, "inner": inner}
    collection.insert_one(document)
    row = transport.get.reader(**settings).read().iloc[0]
    assert (row["_id"], row["price"]) == (str(document["_id"]), Decimal(str(price)))
    copy = {**settings, "collection": "copy"}
    transport.get.etl(settings, copy).run()
    assert list(collection.database["copy"].find()) == [document]


@pytest.mark.parametrize("plugins", [[], [lambda frame: frame]])
def test_a_job_keeps_the_type_of_each_identifier(settings, collection, monkeypatch, plugins):
    monkeypatch.setattr("transport.providers.mongodb.source._BATCH_DOCUMENTS", 2)
    session = Binary.from_uuid(uuid.uuid4())
    documents = [
        {"_id": f"{n:024x}", "hash": "b" * 24, "session": session, "ref": ref}
        for n, ref in enumerate([None, None, ObjectId(), "unknown", None])
    ]
    collection.insert_many(documents)
    transport.get.etl(settings, {**settings, "collection": "copy"}, plugins=plugins).run()
    assert list(collection.database["copy"].find()) == documents


def test_identifiers_of_two_types_in_a_column_need_a_choice(settings, collection):
    collection.insert_many([{"ref": ObjectId()}, {"ref": "a" * 24}])
    copy = {**settings, "collection": "copy"}
    with pytest.raises(transport.DataError, match="object_ids="):
        transport.get.etl(settings, copy).run()
    transport.get.etl(settings, {**copy, "object_ids": ["_id", "ref"]}).run()
    assert {type(document["ref"]) for document in collection.database["copy"].find()} == {ObjectId}


def test_documents_of_differing_shape_keep_every_value(settings, collection, monkeypatch):
    monkeypatch.setattr("transport.providers.mongodb.source._BATCH_DOCUMENTS", 2)
    collection.insert_many([{"a": MOMENT}, {"a": "x"}, {"a": [1]}, {"late": 2**53 + 1}])
    reader = transport.get.reader(**settings)
    frame = reader.read()
    assert list(frame["a"][:3]) == [{"$date": "2024-03-01T09:00:00.123Z"}, "x", [1]]
    assert frame["late"][3] == 2**53 + 1
    assert list(reader.read(columns=["late"], limit=1)) == ["late"]


def test_filters_and_columns_reach_the_server(settings, collection):
    day = dt.timedelta(days=1)
    documents = [
        {"n": n, "at": MOMENT + n * day, "price": Decimal128(f"0.{n}"), "s": f"s{n}"}
        for n in range(9)
    ]
    collection.insert_many([*documents, {"n": None}])
    reader = transport.get.reader(**settings)
    scan = Scan("c", columns=("n",), filters=(("n", ">=", 7),))
    (batch,) = reader.start().source.read([scan], None, Notes())
    assert (len(batch.data), batch.data.column_names) == (2, ["_id", "n"])
    for condition, count in [
        (("at", ">", "2024-03-08T00:00:00Z"), 2),
        (("at", "<", MOMENT + dt.timedelta(microseconds=1)), 1),
        (("price", "==", 0.1), 1),
        (("_id", "in", [str(documents[0]["_id"])]), 1),
        (("s", "not in", ["s1"]), 9),
        (("n", "==", None), 1),
        (("n", "<", 2.5), 3),
        (("n", ">", 99), 0),
    ]:
        assert len(reader.read(filters=[condition])) == count, condition


def test_a_pipeline_reads_and_may_not_write(settings, collection):
    collection.insert_many([{"ward": "A"}, {"ward": "A"}, {"ward": "B"}])
    counted = [{"$group": {"_id": "$ward", "n": {"$sum": 1}}}]
    frame = transport.get.reader(**settings).read(pipeline=counted, filters=[("n", ">", 1)])
    assert frame.to_dict("records") == [{"_id": "A", "n": 2}]
    with pytest.raises(transport.SettingsError, match=r"\$out"):
        transport.get.reader(**settings, pipeline=[{"$out": "c"}])


def test_a_replace_keeps_indexes_and_a_failed_one_keeps_the_rows(settings, collection):
    collection.create_index("mrn", unique=True)
    writer = transport.get.writer(**settings)
    writer.write([{"mrn": "kept"}], if_exists="replace")
    with pytest.raises(transport.StoreError, match="row 2.*Nothing was changed") as failure:
        writer.write([{"mrn": "private"}, {"mrn": "private"}], if_exists="replace")
    assert "private" not in str(failure.value)
    assert collection.distinct("mrn") == ["kept"]
    assert collection.database.list_collection_names() == ["c"]


def test_a_refused_append_is_taken_back(settings, collection):
    collection.insert_one({"_id": 2})
    with pytest.raises(transport.StoreError, match="row 2"):
        transport.get.writer(**settings).write([{"_id": 1}, {"_id": 2}, {"_id": 3}])
    assert list(collection.find()) == [{"_id": 2}]


def test_an_upsert_finds_ids_of_either_kind_and_keeps_other_fields(settings, collection):
    real, text, new = ObjectId(), "a" * 24, ObjectId()
    collection.insert_many([{"_id": real, "kept": 1}, {"_id": text}])
    rows = [{"_id": str(each), "n": 1} for each in (real, text, new)]
    transport.get.writer(**settings).write(rows, if_exists="upsert", key="_id")
    assert list(collection.find()) == [
        {"_id": real, "kept": 1, "n": 1},
        {"_id": text, "n": 1},
        {"_id": new, "n": 1},
    ]


def test_a_key_that_looks_like_an_operator_matches_nothing(settings, collection):
    collection.insert_one({"k": 1, "n": 0})
    transport.get.writer(**settings).write([{"k": {"$gt": 0}, "n": 1}], if_exists="upsert", key="k")
    assert collection.find_one({"k": 1})["n"] == 0


def test_times_are_stored_once_zone_and_rounding_are_settled(settings, collection):
    row = [{"at": dt.datetime(2024, 3, 1, 9, 0, 0, 123400)}]
    with pytest.raises(transport.DataError, match="timezone="):
        transport.get.writer(**settings).write(row)
    transport.get.writer(**settings).write(row, timezone="UTC", round=True)
    assert collection.find_one()["at"] == MOMENT


def test_a_missing_collection_is_an_error(settings):
    with pytest.raises(transport.NotFoundError, match="no collection 'c'"):
        transport.get.reader(**settings).read()
