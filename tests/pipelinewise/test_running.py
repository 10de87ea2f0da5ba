import datetime as dt
import json
import uuid
from decimal import Decimal
from hashlib import sha256

import pytest

from tests.support.connectors import installed
from tests.support.databases import HOST, mariadb_connection, mariadb_server, postgresql_connection
from tests.support.pipelinewise import db_conn, register, table
from tests.support.processes import run_transport
from tests.support.singer import catalog_entry, record, schema, state
from transport.jobs.runner import run_path

HASH_NAME = [{"column": "Name", "type": "HASH"}]


def digest(text):
    return sha256(text.encode()).hexdigest()


def run(folder, **options):
    results = run_path(folder, **options)
    assert results.errors == {}
    return results.reports


@pytest.fixture
def sql(postgresql):
    with postgresql_connection(postgresql["port"], postgresql["database"]) as connection:

        def execute(statement):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

        yield execute


@pytest.fixture
def project(pipelinewise_project, postgresql):
    """A project whose tap and target are schemas of one database, unless it is told otherwise."""
    connection = db_conn(postgresql)
    defaults = {"db_conn": connection, "target_conn": connection}
    return lambda *tables, **more: pipelinewise_project(*tables, **defaults | more)


@pytest.fixture
def patients(sql):
    sql("""
        create table patients (id int primary key, "Name" text, seen timestamptz, doc jsonb);
        insert into patients values
            (1, 'Ana', '2024-03-01 10:00+00', '{"home": {"Zip": "02134"}, "n": 1}'),
            (2, null, '2024-03-02 10:00+00', null);
        create table "Ward-List" (ward text, cost numeric(22, 2));
        insert into "Ward-List" values ('A', 12345678901234567890.12), ('B', null)
    """)


@pytest.mark.usefixtures("patients")
def test_postgresql_tables_need_no_connector(project, sql):
    role = f"readers_{uuid.uuid4().hex}"
    sql(f"create role {role}")
    people = table("patients", "INCREMENTAL", replication_key="seen", transformations=HASH_NAME)
    folder = project(
        people | {"indices": ["seen, name"]},
        table("Ward-List"),
        schema={"target_schema": "Repl", "target_schema_select_permissions": [role.upper()]},
    )
    run(folder)
    sql("""
        update patients set "Name" = 'Bo', seen = '2024-04-01 00:00+00' where id = 2;
        delete from "Ward-List" where ward = 'B'
    """)
    assert run(folder)["ehr.public.patients"].rows_written == 1

    assert sql("select count(*) from pg_indexes where indexname = 'i_patients_seen_name'") == [(1,)]
    sql(f"set role {role}")
    names = sql("select id, name from repl.patients order by id")
    assert names == [(1, digest("Ana")), (2, digest("Bo"))]
    assert sql("select * from repl.ward_list") == [("A", Decimal("12345678901234567890.12"))]


@pytest.mark.usefixtures("patients")
def test_fields_are_masked_and_then_flattened(project, sql):
    hide = [{"column": "doc", "type": "MASK-HIDDEN", "field_paths": ["home/Zip"]}]
    hide[0]["when"] = [{"column": "Name", "equals": "Ana"}]
    people = table("patients", transformations=hide)
    run(project(people, data_flattening_max_level=2, add_metadata_columns=True))
    columns = "doc__home__zip, doc__n, _sdc_deleted_at, _sdc_batched_at >= _sdc_extracted_at"
    assert sql(f"select {columns} from repl.patients where id = 1") == [("hidden", 1, None, True)]


def test_a_hashed_key_upserts_and_its_bookmark_stays_hidden(project, sql):
    sql("create table people (mail text primary key); insert into people values ('a@x'), ('b@x')")
    hide = [{"column": "mail", "type": "HASH"}]
    folder = project(table("people", "INCREMENTAL", replication_key="mail", transformations=hide))
    run(folder)
    sql("insert into people values ('c@x')")
    run(folder)
    assert set(sql("select * from repl.people")) == {(digest(f"{n}@x"),) for n in "abc"}
    others = sql("select schemaname, tablename from pg_tables where tablename like '%transport%'")
    assert others
    assert not any("c@x" in str(sql(f'select * from "{s}"."{t}"')) for s, t in others)


@pytest.mark.usefixtures("patients")
@pytest.mark.parametrize("method", ["INCREMENTAL", "FULL_TABLE"])
def test_a_table_that_pipelinewise_made_is_taken_over(project, sql, method):
    sql("""
        create schema repl;
        create table repl.patients (
            id integer primary key, name varchar, seen timestamp, doc jsonb,
            _sdc_extracted_at timestamp, _sdc_batched_at timestamp, _sdc_deleted_at varchar
        );
        insert into repl.patients values (1, 'old', '2020-01-01')
    """)
    run(project(table("patients", method, replication_key="seen")))
    stored = sql("select name, extract(epoch from seen) from repl.patients order by id")
    assert stored == sql('select "Name", extract(epoch from seen) from patients order by id')


@pytest.mark.usefixtures("patients")
def test_a_transformation_that_cannot_run_loads_nothing(project, sql):
    people = table("patients", transformations=[{"column": "nmae", "type": "HASH"}])
    done = run_transport("run", project(people, table("Ward-List")))
    assert done.returncode
    assert "Did you mean 'name'" in done.stderr
    assert sql("select to_regclass('repl.patients'), count(*) from repl.ward_list") == [(None, 2)]


@pytest.mark.usefixtures("patients")
def test_a_dry_run_shows_masked_rows_and_changes_nothing(project, sql):
    people = table("patients", transformations=[{"column": "name", "type": "MASK-HIDDEN"}])
    shown = repr(run(project(people), dry_run=True))
    assert "hidden" in shown
    assert "Ana" not in shown
    assert sql("select to_regnamespace('repl')") == [(None,)]


def test_mysql_tables_need_no_connector(project, sql, mariadb):
    with mariadb_connection(mariadb["port"], mariadb["database"]) as source:
        source.query("create table Visits (ID int primary key, Name text, Seen datetime)")
        source.query("insert into Visits values (1, 'Ana', '2024-03-01 10:00')")
        folder = project(
            table("Visits", "INCREMENTAL", replication_key="Seen", transformations=HASH_NAME),
            type="tap-mysql",
            db_conn={**db_conn(mariadb), "password": "", "dbname": "mysql"},
            schema={"source_schema": mariadb["database"]},
        )
        run(folder)
        source.query("update Visits set Name = 'Bo', Seen = '2024-03-02 10:00'")
        run(folder)
    assert sql("select id, name, seen from repl.visits") == [
        (1, digest("Bo"), dt.datetime(2024, 3, 2, 10))
    ]


@pytest.fixture
def logged_changes(scripted_tap):
    """A registered tap that reads two schemas from one log, in which a row is deleted."""
    deleted = {"type": ["string", "null"], "format": "date-time"}
    streams = [
        schema(f"{name}-Visits", id="integer", Name="string", _sdc_deleted_at=deleted)
        for name in ("public", "old")
    ]
    tap = scripted_tap(
        *streams,
        record("public-Visits", id=1, Name="Ana"),
        record("public-Visits", id=2, Name="Bo"),
        record("old-Visits", id=3, Name="Cy"),
        record("public-Visits", id=2, _sdc_deleted_at="2024-03-01T00:00:00Z"),
        state(lsn=7),
        streams=[
            catalog_entry(each, {"schema-name": each["stream"].partition("-")[0]}, stream="Visits")
            for each in streams
        ],
    )
    register("tap-postgres", tap.command, "pipelinewise-tap-postgres")
    return tap


TWO_SCHEMAS = [
    {
        "source_schema": "public",
        "target_schema": "now",
        "tables": [{"table_name": "visits", "transformations": HASH_NAME}],
    },
    {"source_schema": "old", "tables": [table("visits", "LOG_BASED")]},
]


@pytest.mark.parametrize(("hard_delete", "left"), [(True, []), (False, [(2, None)])])
def test_one_run_of_a_tap_feeds_every_schema(project, sql, logged_changes, hard_delete, left):
    folder = project(schemas=TWO_SCHEMAS, default_target_schema="rest", hard_delete=hard_delete)
    run(folder)
    run(folder)
    assert sql("select id, name from now.visits order by id") == [(1, digest("Ana")), *left]
    assert sql("select id, name from rest.visits") == [(3, "Cy")]
    first, second = (each for each in logged_changes.runs if "properties" in each)
    assert first["config"]["tap_id"] == "ehr"
    assert {entry["replication_method"] for entry in first["properties"]["streams"]} == {
        "LOG_BASED"
    }
    assert second["state"] == {"lsn": 7}


@pytest.mark.usefixtures("logged_changes")
def test_another_target_is_given_its_mapping(pipelinewise_project, scripted_target, tmp_path):
    keep = f"open({str(tmp_path / 'config')!r}, 'w').write(open(sys.argv[2]).read())"
    target = scripted_target(end=f"{keep}; print(json.dumps(state))")
    register("target-snowflake", target.command, "pipelinewise-target-snowflake")
    run(pipelinewise_project(schemas=TWO_SCHEMAS, target_type="target-snowflake"))
    messages, config = target.received, json.loads((tmp_path / "config").read_text())
    assert config["schema_mapping"]["public"]["target_schema"] == "now"
    assert config["hard_delete"] is True
    records = {(m["stream"], m["record"]["id"]): m["record"] for m in messages if "record" in m}
    assert records["public-visits", 1]["Name"] == digest("Ana")
    assert records["public-visits", 2]["_sdc_deleted_at"]
    assert records["old-visits", 3]["Name"] == "Cy"


@pytest.mark.slow
@pytest.mark.usefixtures("patients")
def test_wises_own_tap_feeds_a_real_target(project, sql, tmp_path):
    tap = installed("pipelinewise-tap-postgres==2.1.0", python="3.11") / "tap-postgres"
    register("tap-postgres", [tap], "pipelinewise-tap-postgres")
    register("target-jsonl", [installed("target-jsonl==0.1.4") / "target-jsonl"], "target-jsonl")
    folder = project(
        table("patients", "INCREMENTAL", replication_key="id", transformations=HASH_NAME),
        target_type="target-jsonl",
        target_conn={"destination_path": str(tmp_path), "do_timestamp_file": False},
    )
    run(folder)
    sql("insert into patients values (3, 'Cy')")
    run(folder)
    rows = map(json.loads, (tmp_path / "public-patients.jsonl").read_text().splitlines())
    names = [row["Name"] for row in rows]
    assert (names[0], names[-1], names.count(digest("Ana"))) == (digest("Ana"), digest("Cy"), 1)


@pytest.mark.slow
def test_wises_own_tap_follows_a_real_binary_log(project, sql):
    tap = installed("pipelinewise-tap-mysql==1.6.0", python="3.11") / "tap-mysql"
    register("tap-mysql", [tap], "pipelinewise-tap-mysql")
    logging = ("--log-bin=log", "--binlog-format=ROW", "--server-id=1")
    with mariadb_server(*logging) as port, mariadb_connection(port) as source:
        source.query("create database ehr")
        source.query("create table ehr.visits (ID int primary key, Name varchar(20))")
        source.query("insert into ehr.visits values (1, 'Ana'), (2, 'Bo'), (3, 'Cy')")
        folder = project(
            {"table_name": "visits", "transformations": HASH_NAME},
            type="tap-mysql",
            db_conn={"host": HOST, "port": port, "user": "root", "password": "", "dbname": "ehr"},
            schema={"source_schema": "ehr"},
        )
        assert run(folder)["ehr"].rows_read == 3
        source.query("delete from ehr.visits where ID = 1")
        source.query("update ehr.visits set Name = 'Di' where ID = 2")
        assert run(folder)["ehr"].rows_read == 2
    stored = sql("select id, name from repl.visits order by id")
    assert stored == [(2, digest("Di")), (3, digest("Cy"))]


@pytest.mark.slow
@pytest.mark.usefixtures("patients")
def test_a_tap_without_a_profile_replaces_its_table(project, sql, postgresql):
    tap = installed("meltanolabs-tap-postgres==0.10.0") / "tap-postgres"
    register("tap-records", [tap], "meltanolabs-tap-postgres")
    own = {"database": postgresql["database"], "filter_schemas": ["public"]}
    folder = project(
        table("patients", transformations=HASH_NAME),
        type="tap-records",
        db_conn=db_conn(postgresql) | own,
    )
    assert run(folder)["ehr"].rows_written == 2
    sql("delete from patients where id = 2")
    run(folder)
    assert sql("select id, name from repl.patients") == [(1, digest("Ana"))]
