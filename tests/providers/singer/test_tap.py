import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import transport
from tests.support.singer import catalog_entry, eventually, is_running, record, schema, state
from transport import DataError, NotFoundError, SettingsError, StoreError
from transport.singer_programs.catalogs import singer_catalog

USERS = schema("users", id="integer", name="string", ssn="string", seen="integer")
ORDERS = schema("orders", id="integer", total="number")
ANA = record("users", id=1, name="Ana", ssn="078", seen=5)
BOTH = [USERS, ORDERS, ANA, record("orders", id=7, total=2.5), state(n=1)]
ONE = [schema(id="integer"), record(id=1)]
FOR_EVER = "n = 1\nwhile n := n + 1: send(type='RECORD', stream='t', record={'id': n})"


def reader(tap, **settings):
    return transport.get.reader(provider="singer", tap=tap.command, **settings)


def about(run, stream, *field, flag="catalog"):
    (entry,) = [e for e in run[flag]["streams"] if e["stream"] == stream]
    crumbs = ["properties", *field] if field else []
    return next(item["metadata"] for item in entry["metadata"] if item["breadcrumb"] == crumbs)


def left_nothing(run):
    return not is_running(run["pid"]) and not Path(run["paths"]["config"]).parent.exists()


def test_discovery_is_kept_until_a_refresh(scripted_tap):
    entry = catalog_entry(
        USERS,
        {"row-count": 3, "valid-replication-keys": ["seen"]},
        {"id": {"inclusion": "automatic"}, "ssn": {"inclusion": "unsupported"}},
    )
    tap = scripted_tap(*BOTH, streams=[entry])
    source = reader(tap)
    users = source.discover()["users"]
    assert (users.key, users.cursors, users.rows) == (("id",), ("seen",), 3)
    assert [c.inclusion for c in users.columns][::2] == ["automatic", "unsupported"]
    (tap.folder / "catalog").write_text(json.dumps({"streams": [entry, catalog_entry(ORDERS)]}))
    assert len(source.discover()) == len(tap.runs) == 1
    assert len(source.discover(refresh=True)) == len(source.discover()) == len(tap.runs) == 2


def test_read_all_is_one_run_and_drops_what_the_tap_would_not(scripted_tap):
    tap = scripted_tap(*BOTH)
    frames = reader(tap, config={"token": "hush"}).read_all(["orders", "users.*", "!users.ssn"])
    assert {name: list(frame) for name, frame in frames.items()} == {
        "users": ["id", "name", "seen"],
        "orders": ["id", "total"],
    }
    _, run = tap.runs
    assert about(run, "users")["selected"] is True
    assert about(run, "users", "ssn")["selected"] is False
    assert run["config"] == {"token": "hush"}
    assert "hush" not in str(run["words"])
    assert "state" not in run
    assert left_nothing(run)


def test_a_catalog_file_selects_streams_fields_and_members(scripted_tap, tmp_path):
    users = schema("users", id="integer", ssn="string", home="object", note="string")
    fields = {
        "id": {"inclusion": "automatic", "selected": False},
        "ssn": {"selected": False, "selected-by-default": True},
        "note": {"selected-by-default": False},
    }
    entry = catalog_entry(users, {"selected": True, "ours": 1}, fields)
    member = ["properties", "home", "properties", "zip"]
    entry["metadata"].append({"breadcrumb": member, "metadata": {"selected": False}})
    (path := tmp_path / "c.json").write_text(
        json.dumps({"streams": [catalog_entry(ORDERS), entry]})
    )
    row = record("users", id=1, ssn="078", note="n", home={"zip": "1", "city": "Oslo"})
    tap = scripted_tap(users, row, *BOTH[1::2])
    found = reader(tap, catalog=str(path)).read()
    assert found.to_dict("records") == [{"id": 1, "home": {"city": "Oslo"}}]
    (run,) = tap.runs
    assert (about(run, "users")["ours"], about(run, "orders")["selected"]) == (1, False)


@pytest.mark.parametrize(
    ("usage", "setting", "flags"),
    [
        ("--catalog", None, {"catalog"}),
        ("--catalog --properties", None, {"catalog", "properties"}),
        ("--properties", None, {"properties"}),
        ("--catalog", "--properties", {"properties"}),
    ],
)
def test_the_catalog_flag(usage, setting, flags, scripted_tap):
    tap = scripted_tap(*ONE, usage=usage)
    reader(tap, tap_catalog_argument=setting).read()
    assert set(tap.runs[-1]["paths"]) == {"config", *flags}


def test_replication_settings_are_written_twice(scripted_tap):
    tap = scripted_tap(*BOTH)
    source = reader(tap, default_replication_method="LOG_BASED")
    source.read_all(replication={"users": {"key": "seen"}})
    run = tap.runs[-1]
    users, orders = run["catalog"]["streams"]
    assert (users["replication_method"], users["replication_key"]) == ("INCREMENTAL", "seen")
    assert about(run, "users")["replication-key"] == "seen"
    assert orders["replication_method"] == about(run, "orders")["replication-method"] == "LOG_BASED"
    with pytest.raises(NotFoundError, match="Did you mean 'seen'"):
        source.read("users", replication_key="sen")


def test_a_catalog_can_be_made_of_a_selection(scripted_tap):
    tap = scripted_tap(*BOTH)
    catalog = singer_catalog(reader(tap), ["users.name"], {"users": {"key": "seen"}})
    assert list(reader(tap, catalog=catalog).read()) == ["id", "name", "seen"]
    assert about(tap.runs[-1], "users")["replication-method"] == "INCREMENTAL"


@pytest.mark.parametrize("name", ["orders", "ehr-public-orders", "public-orders", "public.orders"])
def test_a_stream_goes_by_any_of_its_names_and_keeps_its_masks(name, scripted_tap):
    entry = catalog_entry(ORDERS, {"schema-name": "public"}, tap_stream_id="ehr-public-orders")
    tap = scripted_tap(record("public-orders", id=7, total=2.5), streams=[entry])
    plugins = [{"use": "drop", "columns": ["total"], "only_tables": ["orders"]}]
    assert reader(tap, plugins=plugins).read(stream=name).to_dict("records") == [{"id": 7}]


def test_patterns_name_the_id_and_the_messages(scripted_tap):
    entry = catalog_entry(ORDERS, {"schema-name": "sales"}, tap_stream_id="EHR/SALES/ORDERS")
    tap = scripted_tap(record("orders@sales", id=7), streams=[entry])
    source = reader(
        tap,
        config={"dbname": "ehr"},
        tap_stream_id_pattern="{{database_name}}/{{schema_name}}/{{table_name}}",
    )
    with pytest.raises(DataError, match="tap_stream_name_pattern"):
        source.read("sales.orders")
    named = source.read("sales.orders", tap_stream_name_pattern="{{table_name}}@{{schema_name}}")
    assert named["id"].tolist() == [7]


def test_extras_are_merged_over_the_config(scripted_tap):
    tap = scripted_tap(*ONE)
    extras = {"a": 2, "id": "{{server_id}}", "db": "x-{{database_name}}", "tap_id": "{{tap_id}}"}
    reader(tap, config={"a": 1, "dbname": "ehr", "tap_id": "own"}, tap_config_extras=extras).read()
    config = tap.runs[-1]["config"]
    assert 900_000_001 <= config.pop("id") <= 990_000_000
    assert config == {"a": 2, "dbname": "ehr", "db": "x-ehr", "tap_id": "own"}


def test_only_a_commit_moves_the_bookmark(scripted_tap):
    tap = scripted_tap(state(), *ONE, state(n=2), state())
    source = reader(tap, state="mine", initial_state={"n": 1})
    source.read()
    source.read()
    source.commit()
    source.read(limit=1)
    source.commit()
    source.read()
    assert [run["state"]["n"] for run in tap.runs[1:]] == [1, 1, 2, 2]


def test_an_empty_stream_keeps_its_columns(scripted_tap):
    tap = scripted_tap(USERS, streams=[catalog_entry(USERS), catalog_entry(ORDERS)])
    frames = reader(tap).read_all()
    assert frames["orders"].dtypes.to_dict() == {"id": "int64", "total": "float64"}
    assert frames["users"].shape == (0, 4)


def test_a_tap_with_no_discovery_is_read(tmp_path):
    script = f"print({json.dumps(ONE[0])!r}); print({json.dumps(ONE[1])!r})"
    assert transport.get.reader(tap=[sys.executable, "-c", script]).read()["id"].tolist() == [1]


def test_flattened_columns_can_be_selected(scripted_tap):
    home = {"type": "object", "properties": {"zip": {"type": "string"}, "n": {"type": "integer"}}}
    tap = scripted_tap(schema(id="integer", home=home), record(id=1, home={"zip": "007", "n": 2}))
    source = reader(tap, default_data_flattening_max_level=1)
    assert source.read(select="t.home__z*").to_dict("records") == [{"home__zip": "007"}]
    assert list(source.read(flatten=0)) == ["id", "home"]


def test_a_job_upserts_deletes_and_resumes(scripted_tap, tmp_path):
    declared = schema(id="integer", v="string", _sdc_deleted_at="string")
    rows = [record(id=1, v="old"), record(id=1, v="new"), record(id=2), state(n=1)]
    tap = scripted_tap(declared, *rows, record(id=2, _sdc_deleted_at="2024-01-01"), state(n=2))
    job = transport.get.etl({"tap": tap.command}, str(tmp_path / "t.db"), name="sync")
    job.run()
    job.run()
    assert tap.runs[-1]["state"] == {"n": 2}
    stored = transport.get.reader(tmp_path / "t.db").read("t", columns=["id", "v"])
    assert stored.to_dict("records") == [{"id": 1, "v": "new"}]


def test_a_flood_on_stderr_and_a_20_mb_line(scripted_tap):
    then = """
        sys.stderr.write("INFO chatter\\n" * 200_000 + "x" * 5_000_000)
        send(type="RECORD", stream="t", record={"id": 2, "v": "y" * 20_000_000})
    """
    frame = reader(scripted_tap(schema(id="integer", v="string"), record(id=1), then=then)).read()
    assert frame["v"].fillna("").str.len().tolist() == [0, 20_000_000]


def test_a_tap_that_dies_gives_the_telling_part_of_its_log(scripted_tap):
    then = """
        print("CRITICAL 401 for token", given["config"]["token"], file=sys.stderr)
        sys.stderr.write("INFO closing\\n" * 5000)
        sys.stdout.write('{"type": "RECORD", "str')
        sys.exit(3)
    """
    tap = scripted_tap(*ONE, state(n=1), then=then)
    source = reader(tap, config={"token": "hush-hush"}, state="mine")
    with pytest.raises(StoreError, match=r"(?s)exit code 3.*CRITICAL 401 for token \*\*\*"):
        source.read()
    source.commit()
    with pytest.raises(StoreError):
        list(source.chunks(rows=1))
    assert "state" not in tap.runs[-1]


def test_a_limit_stops_a_tap_that_never_ends_and_its_children(scripted_tap):
    then = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(["sleep", "600"])
send(type="RECORD", stream="t", record={"id": child.pid})
"""
    tap = scripted_tap(*ONE, then=then + FOR_EVER)
    found = reader(tap).read(limit=50)["id"]
    assert len(found) == 50
    assert left_nothing(tap.runs[-1])
    eventually(lambda: not is_running(found[1]))


@pytest.mark.slow
@pytest.mark.parametrize("then", [FOR_EVER, "time.sleep(600)"], ids=["busy", "idle"])
def test_chunks_come_from_a_tap_that_never_ends(then, scripted_tap):
    tap = scripted_tap(*ONE, then=then)
    chunks = reader(tap).chunks(rows=1)
    assert next(chunks)["id"].tolist() == [1]
    chunks.close()
    assert left_nothing(tap.runs[-1])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_a_reader_that_is_stopped_leaves_nothing(stop, scripted_tap, transport_home):
    then = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(0)); time.sleep(600)"
    tap = scripted_tap(*ONE, state(n=1), then=then)
    script = f"""
import signal, transport
signal.signal(signal.SIGINT, signal.default_int_handler)
source = transport.get.reader(tap={tap.command!r}, state="mine")
try:
    source.read()
finally:
    source.commit()
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        eventually(lambda: (tap.folder / "runs").exists() and len(tap.runs) == 2)
        process.send_signal(stop)
    assert process.returncode
    eventually(lambda: left_nothing(tap.runs[-1]))
    assert not list(transport_home.glob("state/*"))


ROTATING = """
    config = given["config"] | {"refresh_token": given["config"]["refresh_token"] + "+"}
    json.dump(config, open(paths["config"], "w"))
    sys.exit(config.get("exit"))
"""


def test_a_rotated_token_is_kept_even_if_the_run_fails(scripted_tap):
    tap = scripted_tap(*ONE, then=ROTATING)
    with pytest.raises(StoreError):
        reader(tap, config={"refresh_token": "first", "exit": 1}).read()
    for token in ("first", "first", "other"):
        reader(tap, config={"refresh_token": token}).read()
    tokens = [run["config"]["refresh_token"] for run in tap.runs[1::2]]
    assert tokens == ["first", "first+", "first++", "other"]


def test_a_rotated_token_goes_back_to_its_file(scripted_tap, tmp_path):
    (path := tmp_path / "config.json").write_text('{"refresh_token": "first"}')
    reader(scripted_tap(*ONE, then=ROTATING), config=path).read()
    assert json.loads(path.read_text()) == {"refresh_token": "first+"}


def test_settings_are_checked():
    with pytest.raises(NotFoundError, match="connector-add"):
        transport.get.reader(tap="tap-that-is-not-installed").read()
    with pytest.raises(SettingsError, match="needs tap="):
        transport.get.reader(target="target-csv")
    with pytest.raises(SettingsError, match="Did you mean 'table_name'"):
        transport.get.reader(tap="x", tap_stream_id_pattern="{{tablename}}")


def test_a_prefix_that_the_catalog_lacks_is_matched_but_merges_nothing(scripted_tap):
    streams, row = [catalog_entry(ORDERS)], record("public-orders", id=7)
    assert reader(scripted_tap(row, streams=streams)).read()["id"].tolist() == [7]
    with pytest.raises(DataError, match="either could be"):
        reader(scripted_tap(row, record("old-orders", id=8), streams=streams)).read()


def test_a_tap_that_sends_nothing_is_suspected(scripted_tap, tmp_path):
    tap = scripted_tap(state(n=1), streams=[catalog_entry(ORDERS)])
    with pytest.warns(transport.TransportWarning, match="tap_catalog_argument"):
        assert reader(tap, config={"folder": tmp_path}).read().empty
    assert tap.runs[-1]["config"] == {"folder": str(tmp_path)}
