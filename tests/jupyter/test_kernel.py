import json

import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter

import transport
from tests.support.notebooks import write_notebook

pytestmark = pytest.mark.usefixtures("clinic_db")

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"


def shown(messages):
    kinds = ("display_data", "update_display_data")
    return [m["content"]["data"]["text/plain"] for m in messages if m["msg_type"] in kinds]


def interrupted(kernel, code):
    """Press stop once the call shows progress."""
    pressed = []

    def press(message):
        if message["msg_type"] == "display_data" and not pressed:
            pressed.append(kernel.manager.interrupt_kernel())

    kernel.run("%config TransportMagics.progress_after = 1.0")
    reply, messages = kernel.run(code, press)
    assert (reply["status"], reply["ename"]) == ("error", "KeyboardInterrupt")
    assert len(reply["traceback"]) == 1
    assert shown(messages)[-1] == ""
    return shown(messages)


def test_stop_ends_a_query_and_a_job_and_the_kernel_goes_on(kernel):
    kernel.run("%transport read clinic.db --table visits")
    assert interrupted(kernel, f"%%transport sql clinic.db\n{ENDLESS}")[0].startswith("Reading")
    interrupted(kernel, f"%transport copy clinic.db out.db --to-table t --set 'sql={ENDLESS}'")
    reply, messages = kernel.run(
        "%config TransportMagics.progress_after = 60\n%transport read clinic.db --table visits"
    )
    assert reply["status"] == "ok"
    assert shown(messages) == []


def test_stop_ends_a_silent_server_a_silent_tap_and_duckdb(kernel):
    kernel.run("""
import socket, sys, transport
silent = socket.create_server(("127.0.0.1", 0))
url = f"http://127.0.0.1:{silent.getsockname()[1]}/rows"
tap = [sys.executable, "-c", "import sys, time; '--help' in sys.argv or time.sleep(600)"]
catalog = {"streams": [{"stream": "s", "tap_stream_id": "s", "schema": {}, "metadata": []}]}
settings = {"provider": "singer", "tap": tap, "catalog": catalog}
transport.connections.add("tap", settings)
transport.get.writer("d.duckdb").write({"a": [1]}, "t")
""")
    interrupted(kernel, "%transport read $url")
    interrupted(kernel, "%transport read tap --table s")
    interrupted(kernel, f"%%transport sql d.duckdb\n{ENDLESS}")


def test_stop_ends_a_write_and_commits_none_of_it(kernel):
    kernel.run("""
import time, pandas as pd
def endless():
    while True:
        time.sleep(0.02)
        yield pd.DataFrame({"ward": ["x"]})
frames = endless()
""")
    progress = interrupted(kernel, "%transport write frames clinic.db --table visits")
    assert progress[0].startswith("Writing")
    assert transport.get.reader("clinic.db").read("visits").id.tolist() == [10, 11]


def test_a_failure_stops_the_cells_queued_behind_it(kernel):
    kernel.client.execute("import time; time.sleep(0.5)\n%transport read clinic.db --table nope")
    reply, _ = kernel.run("1")
    assert reply["status"] == "aborted"


def test_nbconvert_gets_static_views_and_no_rows_in_widget_state(jupyter_folders, tmp_path):
    notebook = write_notebook(
        tmp_path / "n.ipynb",
        "%load_ext transport\ndf = %transport read clinic.db --table patients",
        "%transport catalog clinic.db --select visits",
        "%transport plugin-test cap_age --data df --set columns=age",
    )
    NotebookClient(notebook, timeout=120).execute()
    state = json.dumps(notebook.metadata.widgets)
    assert "survives nulls" in state
    assert "Quaverly" not in state
    del notebook.metadata["widgets"]
    page, _ = HTMLExporter().from_notebook_node(notebook)
    assert all(part in page for part in ("updated_at", "reader.read(", "Quaverly", "tp-changed"))


def test_a_warning_is_one_line(kernel):
    kernel.run(
        "import transport, warnings\n"
        "def doubt(frame):\n"
        "    warnings.warn('Look at this.', transport.TransportWarning)\n"
        "    return frame\n"
        "transport.get.writer('a.csv').write({'a': [1]})"
    )
    _, messages = kernel.run("df = %transport read a.csv --plugins doubt")
    assert "".join(m["content"].get("text", "") for m in messages) == "warning: Look at this.\n"
