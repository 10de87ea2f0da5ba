"""Against a server that others wrote."""

import pandas as pd
import pytest

import transport
from tests.support.connectors import installed
from tests.support.processes import free_port, server

pytestmark = pytest.mark.slow
VISITS = pd.DataFrame({"id": range(1, 251), "zip": [f"{n:05}" for n in range(250)]})


@pytest.fixture(scope="module")
def visits_url(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("datasette"), free_port()
    transport.get.writer(folder / "ehr.db", table="visits").write(VISITS)
    command = [installed("datasette") / "datasette", "ehr.db", "-h", "127.0.0.1", "-p", port]
    with server(command, folder, port, user={}):
        yield f"http://127.0.0.1:{port}/ehr/visits"


@pytest.mark.parametrize(
    ("suffix", "settings"),
    [
        (".json?_shape=array", {}),
        (
            ".json?_shape=objects",
            {"records": "rows", "paginate": {"type": "next_url", "path": "next_url"}},
        ),
        (
            ".json?_shape=objects",
            {"records": "rows", "paginate": {"type": "cursor", "path": "next", "param": "_next"}},
        ),
        (".csv?_stream=on", {}),
    ],
)
def test_every_row_of_a_table_arrives(visits_url, suffix, settings):
    frame = transport.get.reader(visits_url + suffix, **settings).read(columns=["id", "zip"])
    pd.testing.assert_frame_equal(frame, VISITS)


def test_a_truncated_query_is_an_error(visits_url):
    sql = "select a.id from visits a, visits b"
    url = visits_url.removesuffix("/visits") + ".json"
    with pytest.raises(transport.DataError, match="there are more"):
        transport.get.reader(url, params={"sql": sql, "_shape": "objects"}, records="rows").read()
