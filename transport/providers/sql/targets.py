"""A table that a sink is writing, and checks on what goes into it."""

import hashlib
from dataclasses import dataclass, field

import pyarrow as pa

from transport.contract import Plan
from transport.errors import DataError
from transport.providers.sql.loading import Loader
from transport.providers.sql.relations import Table, fact
from transport.providers.sql.session import OWN_PREFIX, Session
from transport.values.casting import cast_exact
from transport.values.kinds import kind
from transport.values.spool import Spool
from transport.values.text import to_json

_CLOCKS = {"time", "duration", "timestamp", "timestamptz"}


@dataclass
class Target:
    table: Table
    stored: pa.Schema | None
    """The columns that the database has now."""
    schema: pa.Schema | None
    """The columns that it is to have."""
    exists: bool
    loader: Loader
    plan: Plan | None = None
    create: bool = False
    clear: bool = False
    """The rows are yet to be cleared."""
    filled: bool | None = None
    """Whether it has rows, if steps that are yet to run decide that."""
    key: tuple[str, ...] = ()
    """The key that a new table is yet to get."""
    seen: Spool | None = None
    """The keys written, when the others are to be deleted."""
    retyped: set[str] = field(default_factory=set)

    @property
    def staging(self) -> Table:
        digest = hashlib.sha256(self.table.name.encode()).hexdigest()[:16]
        return Table(self.table.schema, f"{OWN_PREFIX}stage_{digest}")

    def fields(self, names: list[str] | tuple[str, ...]) -> pa.Schema:
        assert self.schema is not None
        return pa.schema(map(self.schema.field, names))

    def current(self, data: pa.Table) -> pa.Table:
        """Rows that have waited, in the types that their columns have taken since."""
        for name in self.retyped.intersection(data.column_names):
            data_type = self.fields([name])[0].type
            column = to_json(data[name]) if kind(data_type) == "json" else data[name]
            position = data.schema.get_field_index(name)
            data = data.set_column(position, name, cast_exact(column, data_type, name))
        return data


def check_names(session: Session, plan: Plan) -> None:
    spellings: dict[str, str] = {}
    for name in plan.schema.names if plan.create or plan.added else ():
        session.check_name(name)
        other = spellings.setdefault(name.lower(), name)
        if other != name and session.caseless_columns:
            raise DataError(
                f"This database takes {other!r} and {name!r} for one column. Rename one."
            )


def check_fractions(data: pa.Table, schema: pa.Schema) -> None:
    """Refuse the digits of a second that a column such as timestamp(2) would round away."""
    for column, values in zip(schema, data.columns, strict=True):
        if (digits := fact(column, "digits")) is None or kind(values.type) not in _CLOCKS:
            continue
        extra = {"s": 0, "ms": 3, "us": 6, "ns": 9}[values.type.unit] - int(digits)
        if extra > 0:
            ticks = values.cast(f"int{values.type.bit_width}").fill_null(0).to_numpy()
            if len(rows := (ticks % 10**extra).nonzero()[0]):
                raise DataError(
                    f"Column {column.name!r} keeps {digits} digits of a second, and the value in "
                    f"row {rows[0] + 1} of its batch has more. Round it first."
                )
