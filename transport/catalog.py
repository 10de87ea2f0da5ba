"""What a source holds: its streams and their columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from transport.errors import NotFoundError, suggestion
from transport.markup import counted, html_table, html_text, printable, text_table

_STREAMS_SHOWN = 100
_COLUMNS_LISTED = 12


@dataclass(frozen=True)
class Column:
    """A column. An `automatic` one is always sent, and an `unsupported` one never."""

    name: str
    type: str
    inclusion: Literal["available", "automatic", "unsupported"] = "available"


@dataclass(frozen=True)
class Stream:
    """A table, view, sheet, file, collection or Singer stream. `rows` is an estimate."""

    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    cursors: tuple[str, ...] = ()
    rows: int | None = None
    method: str | None = None
    """The replication method that a tap uses unless it is given another."""
    method_forced: bool = False
    """The tap takes no other method."""
    cursor: str | None = None
    """The replication key that a tap uses unless it is given another."""

    def roles(self, column: Column) -> list[str]:
        """What sets a column apart, in words."""
        applies = {
            "key": column.name in self.key,
            "cursor": column.name in self.cursors,
            "always sent": column.inclusion == "automatic",
            "unsupported": column.inclusion == "unsupported",
        }
        return [role for role, found in applies.items() if found]

    def _repr_html_(self) -> str:
        size = "" if self.rows is None else f", about {counted(self.rows, 'row')}"
        rows = [(c.name, c.type, ", ".join(self.roles(c))) for c in self.columns]
        return (
            f"<p><b>{html_text(self.name)}</b>: {counted(len(rows), 'column')}{size}</p>"
            + html_table(("column", "type", "role"), rows, numeric=-1)
        )


class Catalog:
    """Streams, in order and by name."""

    _HEADER = ("stream", "rows", "key", "columns")

    def __init__(self, streams: Iterable[Stream]) -> None:
        self._streams = {stream.name: stream for stream in streams}

    def __iter__(self) -> Iterator[Stream]:
        return iter(self._streams.values())

    def __len__(self) -> int:
        return len(self._streams)

    def __contains__(self, name: object) -> bool:
        return name in self._streams

    def __getitem__(self, name: str) -> Stream:
        if name not in self._streams:
            raise NotFoundError(f"There is no table {name!r}. {suggestion(name, self._streams)}")
        return self._streams[name]

    def __repr__(self) -> str:
        table = text_table([self._HEADER, *self._summary()], numeric=1) if self else []
        return "\n".join([printable(self._headline()), *table])

    def _repr_html_(self) -> str:
        table = html_table(self._HEADER, self._summary(), numeric=1) if self else ""
        return f"<p>{self._headline()}</p>{table}"

    def _ipython_key_completions_(self) -> list[str]:
        return list(self._streams)

    def _headline(self) -> str:
        cut = f", of which the first {_STREAMS_SHOWN}" if len(self) > _STREAMS_SHOWN else ""
        return f"Catalog of {counted(len(self), 'stream')}{cut}"

    def _summary(self) -> list[tuple[str, str, str, str]]:
        return [
            (s.name, "" if s.rows is None else f"~{s.rows:,}", ", ".join(s.key), _listed(s.columns))
            for s in islice(self, _STREAMS_SHOWN)
        ]


def _listed(columns: tuple[Column, ...]) -> str:
    shown = ", ".join(f"{column.name} ({column.type})" for column in columns[:_COLUMNS_LISTED])
    more = len(columns) - _COLUMNS_LISTED
    return f"{shown} and {more:,} more" if more > 0 else shown
