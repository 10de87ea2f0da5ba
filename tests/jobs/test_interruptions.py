"""Jobs that are killed, or lose their connections, while the source gains rows."""

import json
import random
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from subprocess import PIPE

import pytest

import transport
from tests.support.databases import HOST, postgresql_connection
from transport.get import etl

# A process with no threads of its own, which has imported everything and forks a child for each
# line: the seconds after which to kill it, or 0. It answers with the exit code and the time taken.
FORKER = """
import json, os, signal, sys, time, traceback
import transport, transport.jobs.job, pandas, psycopg, adbc_driver_postgresql.dbapi
import transport.providers.sql.postgresql, transport.providers.sql.sqlite
import transport.providers.sql.postgresql_arrow, urllib.request
import sqlalchemy.dialects.postgresql, sqlalchemy.dialects.sqlite
job = transport.get.etl(**json.loads(sys.argv[1]))
for line in sys.stdin:
    started = time.monotonic()
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            job.run()
        except transport.StoreError as error:
            print(error, file=sys.stderr, flush=True)
            os._exit(3)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    if delay := float(line):
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print(code, time.monotonic() - started, flush=True)
"""
KILLED, STORE_ERROR = -9, 3
TABLES = """
    create table keyed (id bigint primary key, what text, at bigint);
    create table bare (what text, at bigint);
"""


class Growth:
    """Adds ties, identical rows and null cursors, and changes keyed rows."""

    def __init__(self, source):
        self.source, self.random, self.at, self.ids = source.run(TABLES), random.Random(7), 0, 0

    def more(self, count=300):
        rows = []
        for _ in range(count):
            self.at += self.random.random() < 0.02
            rows.append(
                (self.random.choice("abc"), None if self.random.random() < 0.02 else self.at)
            )
        self.source.insert("bare", *rows)
        self.source.insert("keyed", *((self.ids + n, *row) for n, row in enumerate(rows)))
        self.ids += count
        changed = self.random.randrange(self.ids)
        self.source.run(f"update keyed set what = 'changed', at = {self.at} where id = {changed}")


def assert_equal_to_source(source, depot, postgresql):
    with postgresql_connection(postgresql["port"], postgresql["database"]) as connection:
        for table in ("keyed", "bare"):
            expected = Counter(source.rows(table))
            assert Counter(depot.rows(table)) == expected
            assert Counter(connection.execute(f"select * from {table}").fetchall()) == expected


@contextmanager
def forking(source, target):
    """Gives a function that runs the job in a new process, and kills it after a delay."""
    job = {"source": source, "target": target, "name": "nightly", "cursor": "at"}
    command = [sys.executable, "-W", "ignore", "-c", FORKER, json.dumps(job)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as forker:

        def run(delay=0):
            print(delay, file=forker.stdin, flush=True)
            code, seconds = forker.stdout.readline().split()
            return int(code), float(seconds)

        yield run


@pytest.mark.slow
def test_fifty_kills_lose_and_double_nothing(clinic, depot, postgresql):
    growth, moments = Growth(clinic), random.Random(50)
    with forking(clinic.at(select=["keyed", "bare"]), [depot.at(), postgresql]) as run:
        kills, seconds = 0, 0.3
        while kills < 50:
            growth.more()
            code, _ = run(moments.uniform(0.001, seconds))
            assert code in (0, KILLED)
            kills += code == KILLED
            seconds *= 0.8 if code == 0 else 1
            # Otherwise the next run is killed too, and starts from whatever this one left.
            if moments.random() < 0.5:
                growth.more()
                code, seconds = run()
                assert code == 0
                assert_equal_to_source(clinic, depot, postgresql)
        assert run()[0] == 0
    assert_equal_to_source(clinic, depot, postgresql)


class Wire:
    """Relays to a local port, and cuts every connection at the nth message from the client."""

    def __init__(self):
        self.left, self.delivers_last, self.messages = None, False, 0
        self._sockets = []

    def serve(self, listener, port):
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection((HOST, port))
                self._sockets += [near, far]
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, origin, destination, counted):
        with closing(origin), suppress(OSError):
            try:
                while data := origin.recv(1 << 16):
                    self.messages += counted
                    if counted and self.left is not None:
                        self.left -= 1
                        if self.left <= 0 or (self.delivers_last and b"commit" in data.lower()):
                            self._cut(origin, destination, data)
                            return
                    destination.sendall(data)
            finally:
                destination.shutdown(socket.SHUT_RDWR)

    def _cut(self, origin, destination, data):
        # The next run may connect before this returns, and must be left alone.
        self.left, doomed = None, self._sockets.copy()
        origin.shutdown(socket.SHUT_RDWR)
        if self.delivers_last:
            destination.sendall(data)
            time.sleep(0.05)
        for other in doomed:
            with suppress(OSError):
                other.shutdown(socket.SHUT_RDWR)


@contextmanager
def wired(settings):
    with socket.create_server((HOST, 0)) as listener:
        wire = Wire()
        threading.Thread(target=wire.serve, args=(listener, settings["port"]), daemon=True).start()
        yield wire, {**settings, "port": listener.getsockname()[1]}
        listener.shutdown(socket.SHUT_RDWR)


def cut_runs(run, wire, grow, rounds):
    """Run with a cut each time, some just after a COMMIT. Gives how many runs failed."""
    moments, codes = random.Random(3), []
    for _ in range(rounds):
        grow()
        wire.left, wire.messages = None, 0
        assert run()[0] == 0
        grow()
        wire.delivers_last = moments.random() < 0.3
        wire.left = wire.messages if wire.delivers_last else moments.randint(1, wire.messages)
        codes.append(run()[0])
    wire.left = None
    assert run()[0] == 0
    assert set(codes) <= {0, STORE_ERROR}
    return codes.count(STORE_ERROR)


@pytest.mark.slow
def test_cut_connections_to_a_target_lose_and_double_nothing(clinic, depot, postgresql):
    growth = Growth(clinic)
    with (
        wired(postgresql) as (wire, target),
        forking(clinic.at(select=["keyed", "bare"]), [depot.at(), target]) as run,
    ):
        assert cut_runs(run, wire, growth.more, 15) >= 8
    assert_equal_to_source(clinic, depot, postgresql)


@pytest.mark.slow
def test_cut_connections_to_a_source_lose_and_double_nothing(depot, postgresql):
    grow = "insert into t select n % 3, (select count(*) from t) / 70 from generate_series(1, 50) n"
    with (
        postgresql_connection(postgresql["port"], postgresql["database"]) as connection,
        wired(postgresql) as (wire, source),
        forking({**source, "table": "t"}, depot.at()) as run,
    ):
        connection.execute("create table t (n integer, at bigint)")
        assert cut_runs(run, wire, lambda: connection.execute(grow), 12) >= 3
        assert Counter(depot.rows("t")) == Counter(connection.execute("table t").fetchall())


@pytest.mark.slow
@pytest.mark.parametrize("server", ["postgresql", "mariadb"])
def test_runs_on_two_machines_at_once_double_nothing(clinic, request, server, move_machine):
    target = {**request.getfixturevalue(server), "table": "events"}
    key = "c1f0a9d27be84356a7e1d09b5f3c8e42"

    def job(plugin):
        return etl(
            clinic.at("events"), target, name="e", cursor="at", plugins=[plugin], state_key=key
        )

    def meanwhile(frame):
        move_machine()
        with suppress(transport.StoreError):
            job(lambda frame: frame).run()
        return frame

    job(lambda frame: frame).run()
    clinic.insert("events", ("c", 30))
    with suppress(transport.StoreError):
        job(meanwhile).run()
    assert len(transport.get.reader(**target).read()) == 4
