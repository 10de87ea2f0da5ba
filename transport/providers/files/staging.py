"""What has been written to one stream since the last commit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from transport.contract import Plan
from transport.errors import SettingsError
from transport.formats.base import FormatOptions
from transport.providers.files.backlog import Backlog
from transport.values.settling import in_schema


@dataclass(frozen=True)
class _Run:
    """Rows that were written in one mode: an upsert on `key`, or with none an append."""

    key: tuple[str, ...]
    rows: Backlog = field(default_factory=Backlog)


class Staged:
    def __init__(self) -> None:
        self.schema = pa.schema([])
        self.replaces = False
        """The stored rows are to go."""
        self.retypes = False
        """The stored rows are to change type."""
        self.is_changed = False
        self.adopted: list[list[tuple[str, str]]] = []
        """For each partition that a worker staged, its files' subfolders and hidden paths."""
        self._runs = [_Run(())]

    def prepare(self, plan: Plan) -> None:
        if plan.mode == "replace" and plan.create:
            self.close()
            self.replaces = True
        if self.adopted and plan.mode == "upsert":
            raise SettingsError("An upsert cannot follow a Dask write in one transaction.")
        self.schema = plan.schema
        self.retypes |= bool(plan.retyped)
        self.is_changed |= plan.create or bool(plan.added or plan.retyped)
        key = plan.key if plan.mode == "upsert" else ()
        if key != self._runs[-1].key:
            self._runs.append(_Run(key))

    def write(self, table: pa.Table) -> None:
        self._runs[-1].rows.add(table)
        self.is_changed = True

    def spill(self) -> None:
        for run in self._runs:
            run.rows.spill()

    @property
    def rows(self) -> int:
        return sum(run.rows.rows for run in self._runs)

    @property
    def upserts(self) -> bool:
        return any(run.key and run.rows.rows for run in self._runs)

    def after(self, stored: Iterable[pa.Table], options: FormatOptions) -> Iterator[pa.Table]:
        """The table as it is to be, given the rows that it has."""
        from transport.providers.files.upserting import upserted

        for run in self._runs:
            if run.key and run.rows.rows:
                stored = upserted(stored, run.rows, run.key, options)
            else:
                stored = chain(stored, run.rows)
        return iter(stored)

    def schema_with(self, stored: pa.Schema | None) -> pa.Schema:
        """The planned columns, and any that another writer has added since the plan was made."""
        fields = {column.name: column for column in [*(stored or ()), *self.schema]}
        return pa.schema((name, column.type) for name, column in fields.items())

    def close(self) -> None:
        """Forget the rows. The plan stays in force, as an append if it was a replace."""
        for run in self._runs:
            run.rows.close()
        self._runs, self.adopted = [_Run(self._runs[-1].key)], []
        self.replaces = self.retypes = self.is_changed = False


def with_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """The table with just these columns, null where it lacks one."""
    given = dict(zip(table.column_names, table.columns, strict=True))
    return pa.table([given[n] if n in given else pa.nulls(len(table)) for n in names], list(names))


def with_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Columns that already have their type are untouched, so categories keep their order."""
    table = with_columns(table, schema.names)
    columns = [
        column
        if column.type == wanted.type
        else in_schema(table.select([index]), pa.schema([wanted]))[0]
        for index, (column, wanted) in enumerate(zip(table.columns, schema, strict=True))
    ]
    return pa.table(columns, schema=schema)
