import pandas as pd
import pytest

import transport
from tests.support.singer import record, schema, state
from transport import StoreError

ROWS = [schema(id="integer"), record(id=1), state(n=1), record(id=2), state(n=2)]


def test_a_frame_is_sent_with_the_schema_that_plugins_leave(scripted_target):
    target = scripted_target()
    frame = pd.DataFrame({"id": [1], "ssn": ["078"], "v": [float("nan")], "o": [{"a": 1}]})
    writer = transport.get.writer(
        target=target.command, plugins=[{"use": "drop", "columns": "ssn"}]
    )
    assert writer.write(frame, table="people", key="id").rows_written == 1
    declared, sent = target.received
    assert (declared["stream"], declared["key_properties"]) == ("people", ["id"])
    assert {n: p["type"] for n, p in declared["schema"]["properties"].items()} == {
        "id": ["integer"],
        "v": ["number", "null"],
        "o": ["object", "null"],
    }
    assert sent == record("people", id=1, v=None, o={"a": 1})


def test_an_empty_frame_is_a_schema_and_drift_is_another(scripted_target):
    target = scripted_target()
    writer = transport.get.writer(target=target.command, table="t")
    writer.write(pd.DataFrame({"id": [1]})[:0])
    writer.write(iter([pd.DataFrame({"id": [1]})] * 2 + [pd.DataFrame({"v": ["a"]})]))
    kinds = [message["type"] for message in target.received]
    assert kinds == ["SCHEMA", "SCHEMA", "RECORD", "RECORD", "SCHEMA", "RECORD"]
    assert list(target.received[-2]["schema"]["properties"]) == ["id", "v"]


@pytest.mark.parametrize("rows", [3, 200_000])
@pytest.mark.parametrize("code", [0, 1])
def test_a_target_that_exits_early_is_blamed(rows, code, scripted_target):
    target = scripted_target(each=f"print('FATAL disk full', file=sys.stderr); sys.exit({code})")
    frame = pd.DataFrame({"id": range(rows), "padding": "x" * (10_000 if rows == 3 else 1)})
    with pytest.raises(StoreError, match=rf"(?s)The target.*exit code {code}.*disk full"):
        transport.get.writer(target=target.command).write(frame, table="t")


@pytest.mark.filterwarnings("ignore::transport.TransportWarning")
@pytest.mark.parametrize(
    ("end", "saved"),
    [
        ("print(json.dumps(state))", {"n": 2}),
        ("print(json.dumps({'type': 'STATE', 'value': state}))", {"n": 2}),
        ("print(json.dumps({'n': 1}))", {"n": 1}),
        ("print(json.dumps({'level': 'info'}), 'done', sep='\\n')", None),
    ],
)
def test_a_job_saves_only_the_state_that_was_printed(end, saved, scripted_tap, scripted_target):
    tap, target = scripted_tap(*ROWS), scripted_target(end=end)
    job = transport.get.etl({"tap": tap.command}, {"target": target.command}, name="sync")
    job.run()
    assert target.received[-1] == state(n=2)
    job.run()
    assert tap.runs[-1].get("state") == saved


def test_a_target_that_fails_at_its_end_moves_no_bookmark(scripted_tap, scripted_target):
    tap, target = scripted_tap(*ROWS), scripted_target(end="sys.exit('ERROR no commit')")
    job = transport.get.etl({"tap": tap.command}, {"target": target.command}, name="sync")
    for _ in range(2):
        with pytest.raises(StoreError, match="no commit"):
            job.run()
    assert "state" not in tap.runs[-1]


def test_a_failed_write_never_ends_the_targets_input(scripted_target, tmp_path):
    target = scripted_target(end=f"open({str(tmp_path / 'stored')!r}, 'w')")

    def frames():
        yield pd.DataFrame({"id": [1]})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        transport.get.writer(target=target.command).write(frames(), table="t")
    assert not (tmp_path / "stored").exists()
