"""Times contenders at one job, each in a process of its own, and checks their rows."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tests.support.connectors import installed
from tests.support.databases import mariadb_server, postgresql_server
from transport.values.kinds import NUMBERS, kind, plain

OURS = "transport"
PEER_PACKAGES = ("pandas", "pyarrow", "polars", "dlt[postgres]", "connectorx", "orjson", "duckdb")
PEER_PACKAGES += ("sqlalchemy", "psycopg[binary]", "pymysql", "adbc-driver-postgresql")
PEER_PACKAGES += ("openpyxl", "xlsxwriter", "python-calamine", "fastexcel", "requests")


@dataclass(frozen=True)
class Contender:
    """Python code to time, or a command to time as a whole process.

    The code sees the case's variables. To have its rows checked, it leaves them in `result`.
    """

    name: str
    run: str | list
    setup: str = ""
    """Runs once, untimed."""
    before: str = ""
    """Runs before each repeat, untimed."""
    peer: bool = False
    """Runs in the peers' environment, apart from the project."""
    stdin: Path | None = None
    stdout: Path | None = None
    target: float | None = None
    """How many times faster than this contender we mean to be."""


@dataclass(frozen=True)
class Case:
    """One job. The first contender is ours."""

    name: str
    contenders: list[Contender]
    variables: dict = field(default_factory=dict)
    """JSON values and paths."""
    expected: pa.Table | None = None
    """The right rows. Without them, the peers are compared with ours."""
    read_back: Callable[[str], pa.Table] | None = None
    """Given a contender's name, the rows that it has just written."""
    megabytes: int | None = None
    """The most memory that we mean to use."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    summary: dict | None


class Bench(ExitStack):
    """What a suite's `cases(bench)` generator is given. Servers start when first asked for."""

    def __init__(self, folder, rows, seconds):
        super().__init__()
        self.folder, self.rows, self._seconds = Path(folder), rows, seconds

    @cached_property
    def postgresql_port(self):
        return self.enter_context(postgresql_server())

    @cached_property
    def mariadb_port(self):
        return self.enter_context(mariadb_server())

    def time(self, case, contender):
        """The best of several runs, of which the first is a warm-up."""
        result = self.folder / "result.arrow"
        result.unlink(missing_ok=True)
        task = {**vars(contender), "variables": case.variables, "result": result}
        python = installed(*PEER_PACKAGES) / "python" if contender.peer else sys.executable
        environment = {**os.environ, "DATA_TRANSPORT_REGISTRY_PATH": str(self.folder / "home")}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        done = subprocess.run(
            [python, "-P", Path(__file__).with_name("worker.py")],
            input=json.dumps({**task, "seconds": self._seconds}, default=str),
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"{case.name}, {contender.name}:\n{done.stderr[-3000:]}")
        rows = case.read_back(contender.name) if case.read_back else None
        if rows is None and result.exists():
            rows = pa.ipc.open_file(result).read_all()
        figures = json.loads(done.stdout.splitlines()[-1])
        return Timing(**figures, summary=None if rows is None else summary(rows))


def summary(table):
    """What must agree between contenders, whatever their order of rows and choice of types."""
    facts = {"rows": len(table)}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith(("_dlt", "_sdc", "__index")):
            continue
        column = plain(column)
        facts[name] = None
        if kind(column.type) in {*NUMBERS, "boolean"}:
            total = pc.sum(column.cast(pa.float64(), safe=False)).as_py() or 0
            facts[name] = ("number", f"{total:.8e}")
        elif kind(column.type) == "text":
            facts[name] = ("text", pc.sum(pc.binary_length(column)).as_py() or 0)
        elif kind(column.type) in {"timestamp", "timestamptz"}:
            ends = pc.min_max(column.cast(pa.timestamp("us"), safe=False))
            facts[name] = ("time", str(ends))
    return facts


def agree(first, second):
    """Columns that two contenders hold as different kinds are compared by presence only."""

    def same(one, other):
        comparable = isinstance(one, tuple) and isinstance(other, tuple) and one[0] == other[0]
        return one == other or not (comparable or isinstance(one, int))

    return first.keys() == second.keys() and all(same(first[n], second[n]) for n in first)
