"""A DB-API connection, whatever its driver's style of placeholders."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

MARK = "\0"
"""Stands for a bound value in our SQL. No statement may hold this character otherwise."""


@dataclass(frozen=True)
class Link:
    raw: Any
    errors: tuple[type[Exception], ...]
    """What the driver raises."""
    close: Callable[[], None]
    paramstyle: str = "qmark"
    native: bool = True
    """We made the connection with our own driver, so its bulk paths may be used."""
    any_thread: bool = True
    """A thread other than the one that made the connection may use it."""
    another: Callable[[], Any] | None = None
    """Opens a second connection, from which to cancel this one's statement."""
    cursor_class: type | None = None
    """A cursor that streams, where the usual one holds the whole result."""

    def streaming_cursor(self) -> Any:
        return self.raw.cursor(self.cursor_class) if self.cursor_class else self.raw.cursor()

    def execute(self, cursor: Any, sql: str, values: Sequence[Any] = ()) -> Any:
        if not values:
            cursor.execute(sql)
        elif self.paramstyle == "named":
            cursor.execute(self.placeholders(sql), {f"p{n}": v for n, v in enumerate(values, 1)})
        else:
            cursor.execute(self.placeholders(sql), tuple(values))
        return cursor

    def placeholders(self, sql: str) -> str:
        match self.paramstyle:
            case "qmark":
                return sql.replace(MARK, "?")
            case "format" | "pyformat":
                return sql.replace("%", "%%").replace(MARK, "%s")
        prefix = {"named": ":p", "numeric": ":", "numeric_dollar": "$"}[self.paramstyle]
        return replace_marks(sql, lambda index: f"{prefix}{index + 1}")


def replace_marks(sql: str, text_of: Callable[[int], str]) -> str:
    positions = itertools.count()
    return re.sub(MARK, lambda _: text_of(next(positions)), sql)


def marks(count: int) -> str:
    return ", ".join(MARK * count)
