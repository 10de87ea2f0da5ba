import pytest
import requests

import transport
from transport.testing import Conformance, Store

pytestmark = pytest.mark.slow


class TestCouch(Conformance):
    @pytest.fixture
    def store(self, couchdb):
        return Store(
            {**couchdb, "batch_size": 4},
            returns=dict.fromkeys(["bytes", "time", "duration"], "text"),
            refuses=("integer", "decimal", "json"),
            keeps_empty_columns=False,
            own_columns=("_id", "_rev"),
        )


def test_paging_survives_odd_ids_and_leaves_out_design_documents(couchdb):
    ids = ['a"b', "a&b=c", "A+ B", "ü/%", "0", "z"]
    transport.get.writer(**couchdb).write([{"_id": each} for each in ids])
    requests.put(f"{couchdb['url']}/{couchdb['dbname']}/_design/d", json={}).raise_for_status()
    assert sorted(transport.get.reader(**couchdb, batch_size=1).read()["_id"]) == sorted(ids)


def test_a_conflict_on_one_document_is_an_error(couchdb):
    writer = transport.get.writer(**couchdb)
    writer.write([{"_id": "a"}])
    with pytest.raises(transport.StoreError, match="refused 1.*conflict.* 1 rows were accepted"):
        writer.write([{"_id": "a"}, {"_id": "b"}])


def test_an_upsert_makes_a_revision_and_keeps_other_fields(couchdb):
    writer, reader = transport.get.writer(**couchdb), transport.get.reader(**couchdb)
    writer.write([{"_id": "a", "n": 1, "inner": {"tags": ["x"]}}])
    writer.write(reader.read().drop(columns="inner").assign(n=2), if_exists="upsert", key="_id")
    (row,) = reader.read().to_dict("records")
    assert (row["_rev"][:2], row["n"], row["inner"]) == ("2-", 2, {"tags": ["x"]})


@pytest.mark.parametrize("row", [{"_id": "a", "_deleted": True}, {"_id": "_design/x"}])
def test_rows_cannot_act_as_commands(couchdb, row):
    with pytest.raises(transport.DataError, match="reserves"):
        transport.get.writer(**couchdb).write([row])
    with pytest.raises(transport.NotFoundError, match="no database"):
        transport.get.reader(**couchdb).read()
