"""What a source holds: its streams and their columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from typing import Literal

from transport.errors import NotFoundError, suggestion

_STREAMS_SHOWN = 200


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


class Catalog:
    """Streams, in order and by name."""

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
        lines = [f"Catalog of {len(self)} stream(s)"]
        lines += [f"  {name}: {columns}" for name, _, columns in self._summary()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        rows = "".join(
            "<tr>" + "".join(f'<td style="text-align:left">{escape(c)}</td>' for c in row) + "</tr>"
            for row in self._summary()
        )
        return (
            f"<table><caption>Catalog of {len(self)} stream(s)</caption>"
            f"<tr><th>stream</th><th>key</th><th>columns</th></tr>{rows}</table>"
        )

    def _summary(self) -> list[tuple[str, str, str]]:
        return [
            (s.name, ", ".join(s.key), ", ".join(f"{c.name} {c.type}" for c in s.columns))
            for s in list(self)[:_STREAMS_SHOWN]
        ]
