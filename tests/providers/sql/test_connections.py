import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from urllib.parse import quote

import pytest
import sqlalchemy as sa

import transport
from tests.support.databases import HOST, mariadb_connection, mariadb_server, postgresql_server
from tests.support.processes import AS_NOBODY, program, server_folder
from tests.support.sql import on

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"
SLOW = {"postgresql": "select pg_sleep(600)", "mariadb": "select sleep(600)"}
OTHERS = {
    "postgresql": "select pid, state from pg_stat_activity where datname = current_database() "
    "and pid <> pg_backend_pid() and backend_type = 'client backend'",
    "mariadb": "select id, if(command = 'Sleep', 'idle', 'active') from "
    "information_schema.processlist where db = database() and id <> connection_id()",
}


def settles(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def busy(db):
    return any(state != "idle" for _, state in db.run(OTHERS[db.dialect]))


@pytest.mark.parametrize("method", ["read", "execute"])
def test_ctrl_c_cancels_the_statement_on_the_server(db, method):
    db.writer().write([{"id": 1}], "t")
    reader, writer = db.reader(), db.writer()
    sql = SLOW.get(db.dialect, ENDLESS)
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()
        reader.read(sql=sql) if method == "read" else writer.execute(sql)
    assert db.dialect not in OTHERS or settles(lambda: not busy(db))
    writer.write([{"id": 2}], "t")
    assert len(reader.read("t")) == 2


@on("postgresql", "mariadb")
def test_nothing_is_held_between_calls_and_a_lost_connection_is_replaced(db):
    reader, writer = db.reader(table="t"), db.writer(table="t")
    writer.write([{"id": 1}])
    reader.read()
    assert not busy(db)
    for process, _ in db.run(OTHERS[db.dialect]):
        db.run(
            f"kill {process}"
            if db.dialect == "mariadb"
            else f"select pg_terminate_backend({process}, 9000)"
        )
    writer.write([{"id": 2}])
    assert len(reader.read()) == 2


@on("mariadb")
def test_a_password_may_hold_any_character(db):
    name, password = db.native["database"][:30], "p@ss: /%41 é?"
    db.run(
        f"create user '{name}'@'localhost' identified by '{password}'",
        f"grant all on *.* to '{name}'@'localhost'",
    )
    place = f"{HOST}:{db.native['port']}/{db.native['database']}"
    provider = db.settings["provider"]
    url = f"mysql://{name}:{quote(password, safe='')}@{place}"
    assert len(transport.get.reader(provider=provider, url=url).read(sql="select 1")) == 1
    named = {**db.native, "user": name, "password": password, "port": str(db.native["port"])}
    del named["username"]
    assert len(transport.get.reader(**named).read(sql="select 1")) == 1
    with pytest.raises(transport.StoreError, match="denied") as caught:
        transport.get.reader(provider=provider, url=f"mysql://{name}:wr@ng-one@{place}").read(
            sql="select 1"
        )
    assert "ng-one" not in str(caught.value)


@on("postgresql")
def test_driver_settings_reach_every_postgresql_connection(db):
    options = {"application_name": "a b@:/%41", "password": "p@ss: /%41"}
    frame = db.reader(driver_options=options).read(
        sql="select current_setting('application_name') as name"
    )
    assert frame["name"][0] == "a b@:/%41"
    url = "postgres://{username}@{host}:{port}/{database}?sslmode=require".format(**db.native)
    with pytest.raises(transport.StoreError, match="SSL"):
        transport.get.reader(provider=db.settings["provider"], url=url).read(sql="select 1")


@pytest.mark.parametrize("provider", ["postgresql", "mysql"])
def test_connecting_has_a_timeout(provider):
    with socket.create_server((HOST, 0)) as silent:
        reader = transport.get.reader(
            provider=provider, host=HOST, port=silent.getsockname()[1], connect_timeout=1
        )
        with pytest.raises(transport.StoreError, match="time"):
            reader.read(sql="select 1")


@pytest.mark.slow
def test_mariadb_without_load_data():
    with mariadb_server("--local-infile=0", "--debug-no-sync") as port:
        with closing(mariadb_connection(port)) as admin:
            admin.query("create database d")
        url = f"mariadb://root@{HOST}:{port}/d"
        transport.get.writer(url).write([{"id": n} for n in range(500)], "t")
        assert transport.get.reader(url).read("t")["id"].tolist() == list(range(500))


@pytest.fixture
def certificate():
    """A self-signed certificate and its key, which the servers' user can read."""
    with server_folder() as folder:
        for name in ("server", "other"):
            command = [program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}"]
            command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True, **AS_NOBODY)
        yield folder / "server.crt", folder / "server.key", folder / "other.crt"


@pytest.mark.slow
def test_postgresql_over_tls(certificate):
    good, key, other = certificate
    tls = ["-c", "ssl=on", "-c", f"ssl_cert_file={good}", "-c", f"ssl_key_file={key}"]
    sql = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
    with postgresql_server(*tls) as port:
        url = f"postgresql://owner@{HOST}:{port}/postgres?sslmode=verify-ca&sslrootcert="
        for provider in ("postgresql", "sql"):
            assert transport.get.reader(provider=provider, url=f"{url}{good}").read(sql=sql)["ssl"][
                0
            ]
            with pytest.raises(transport.StoreError, match="certificate"):
                transport.get.reader(provider=provider, url=f"{url}{other}").read(sql=sql)


@pytest.mark.slow
def test_mariadb_over_tls(certificate):
    good, key, other = certificate
    with mariadb_server(f"--ssl-cert={good}", f"--ssl-key={key}", "--debug-no-sync") as port:
        with closing(mariadb_connection(port)) as admin:
            admin.query("create database d")
        url = f"mariadb://root@{HOST}:{port}/d"
        transport.get.writer(url, ssl_ca=good).write([{"id": n} for n in range(50_000)], "t")
        assert len(transport.get.reader(url, ssl_ca=good).read("t")) == 50_000
        for settings in (
            {"url": url, "ssl_ca": other},
            {"url": f"{url}?ssl_ca={other}"},
            {"url": f"{url}?ssl_ca={other}", "provider": "sql"},
        ):
            with pytest.raises(transport.StoreError, match="certificate"):
                transport.get.reader(**settings).read("t")


def test_an_engine_in_memory_stays_usable():
    engine = sa.create_engine("sqlite://")
    transport.get.writer(engine=engine).write([{"id": 1}], "t")
    assert len(transport.get.reader(engine=engine).read(sql="select * from t")) == 1
    with engine.begin() as connection:
        connection.exec_driver_sql("insert into t values (2)")
    assert len(transport.get.reader(engine=engine).read("t")) == 2
    engine.dispose()


def test_errors_say_what_to_do(db):
    db.writer().write([{"id": 1}], "t", key="id")
    with pytest.raises(transport.DataError, match="if_exists='upsert'"):
        db.writer().write([{"id": 1}], "t")
    with pytest.raises(transport.StoreError, match="transport catalog"):
        db.reader().read(sql="select nmae from t")
    if "port" in db.settings:
        with pytest.raises(transport.StoreError, match="Check database="):
            db.reader().read("t", database="absent")


def test_a_missing_driver_is_named():
    with pytest.raises(transport.SettingsError, match="pip install oracledb"):
        transport.get.reader(f"oracle+oracledb://{HOST}/x").read("t")
    with pytest.raises(transport.SettingsError, match="sqlalchemy-unheard"):
        transport.get.reader(f"unheard://{HOST}/x").read("t")


@pytest.mark.slow
@on("duckdb")
def test_a_wait_for_a_duckdb_file_names_the_program_that_has_it(db, caplog):
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", hold, db.native["database"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(transport.TransportError, match="Close it there"):
            db.writer(lock_timeout=4).write({"id": 1}, "t")
        holder.communicate(b"\n")
    assert f"(PID {holder.pid})" in caplog.text


@on("sqlite")
@pytest.mark.parametrize(
    ("lock", "call"),
    [("begin exclusive", "read"), ("begin immediate", "write"), ("begin", "write")],
)
def test_a_wait_for_a_sqlite_lock_can_be_stopped_or_outlasted(db, lock, call):
    db.run("create table t (id int)")

    def attempt(**settings):
        if call == "read":
            return db.reader(**settings).read("t")
        return db.writer(**settings).write({"id": 1}, "t")

    with closing(sqlite3.connect(db.native["database"], check_same_thread=False)) as other:
        other.execute(lock)
        other.execute("select * from t").fetchall()
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            attempt(lock_timeout=3600)
        release = threading.Timer(0.5, other.rollback)
        release.start()
        attempt()
        release.join()
    assert len(db.run("select * from t")) == (call == "write")
