"""SQL text with its values kept apart, so that they are bound and never pasted."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from string.templatelib import Template
from typing import Any, Self

from transport.errors import SettingsError

_TOKEN = re.compile(
    r"""
      '(?:[^']|'')*' | "(?:[^"]|"")*" | `[^`]*`
    | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    | --[^\n]* | /\*.*?\*/
    | (?<![:\w]):(?P<name>[^\W\d]\w*)
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Query:
    """SQL with `:name` parameters, and their values."""

    text: str
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, sql: str | Template, params: Mapping[str, Any] | None = None) -> Self:
        """Build a query from text or a t-string, whose interpolations become parameters."""
        if isinstance(sql, str):
            return cls(sql, params or {})
        values = {f"_value{index}": value for index, value in enumerate(sql.values)}
        marks = [*(f" :{name} " for name in values), ""]
        text = "".join(piece + mark for piece, mark in zip(sql.strings, marks, strict=True))
        query = cls(text, {**(params or {}), **values})
        if not values.keys() <= set(query.names()):
            raise SettingsError("A t-string value stands inside quotes. Remove the quotes.")
        return query

    def names(self) -> list[str]:
        """The parameters that the text uses, outside strings and comments."""
        return [token["name"] for token in _TOKEN.finditer(self.text) if token["name"]]

    def bind(self, placeholder: Callable[[int], str]) -> tuple[str, list[Any]]:
        """The text with the driver's positional placeholders, and the values. Lists expand."""
        values: list[Any] = []

        def mark(value: object) -> str:
            values.append(value)
            return placeholder(len(values))

        def replace(token: re.Match[str]) -> str:
            name = token["name"]
            if name is None:
                return token[0]
            if name not in self.params:
                raise SettingsError(f"The SQL uses :{name}. Give its value in params=.")
            value = self.params[name]
            if isinstance(value, list | tuple | set):
                return f"({', '.join(map(mark, value))})"
            return mark(value)

        return _TOKEN.sub(replace, self.text), values
