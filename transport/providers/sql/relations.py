"""What sessions say about tables, columns and results."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from transport.contract import NATIVE_TYPE
from transport.values.kinds import Column


@dataclass(frozen=True)
class Table:
    schema: str | None
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class Relation:
    """Something to select from: a table, or a query in brackets."""

    sql: str
    schema: pa.Schema
    key: tuple[str, ...] = ()
    table: Table | None = None
    values: Sequence[Any] = field(default=(), repr=False)


@dataclass(frozen=True)
class Rows:
    """A result as the driver gives it. There is at least one batch."""

    fields: Sequence[pa.Field]
    batches: Generator[list[Column]]


@dataclass(frozen=True)
class Operand:
    """How a column is compared in a WHERE clause."""

    exact: str
    """An expression that compares as Arrow does."""
    indexed: str | None = None
    """One that an index serves, and whose equality holds wherever the exact one's does."""
    ascii_index: bool = False
    """The indexed expression may fail on a value that its character set lacks."""
    surplus: bool = False
    """Rows that do not match may pass too."""


def native_type(column: pa.Field) -> str:
    return str((column.metadata or {}).get(NATIVE_TYPE, b"").decode())


def stored_field(name: str, data_type: pa.DataType, native: str, **more: object) -> pa.Field:
    facts = {f"transport.{key}".encode(): str(v) for key, v in more.items() if v is not None}
    return pa.field(name, data_type, metadata={NATIVE_TYPE: native, **facts})


def fact(column: pa.Field, name: str) -> str | None:
    """What `stored_field` was told."""
    value = (column.metadata or {}).get(f"transport.{name}".encode())
    return None if value is None else str(value.decode())
