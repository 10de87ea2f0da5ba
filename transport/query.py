"""SQL text with its values kept apart, so that they are bound and never pasted."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from string.templatelib import Template
from typing import Any, Self

from transport.errors import SettingsError, suggestion

_TSTRING_VALUE = "_transport_value"
_READING_VERBS = {"select", "with", "values", "table", "from", "show", "explain", "describe"}
_READING_VERBS |= {"desc", "pragma", "summarize", "pivot", "unpivot"}
_NULL_TEST = re.compile(r"\s+is\s+(not\s+)?null\b", re.IGNORECASE)
_CONDITION_START = re.compile(r"(\(|\b(where|having|on|and|or|not|when))$", re.IGNORECASE)


@dataclass(frozen=True)
class Syntax:
    """How a database writes strings, quoted names and comments, as regular expressions."""

    quoted: str = r"""'[^']*'|"[^"]*"|`[^`]*`"""
    comment: str = r"--[^\n\r]*|/\*.*?\*/"
    arrays: bool = False
    """A list that does not follow `in` is one value."""
    in_nothing: tuple[str, str] = (
        "in (select null where 1 = 0)",
        "not in (select null where 1 = 0)",
    )
    """What stands for `in` and `not in` with an empty list."""

    @cached_property
    def tokens(self) -> re.Pattern[str]:
        return re.compile(
            rf"(?P<quoted>{self.quoted})|(?P<comment>{self.comment})|(?P<end>;)"
            r"|(?P<test>\b(?:not\s+)?in\s*(?P<open>\(\s*)?)?"
            r"(?<![:\w\]]):(?P<name>[^\W\d]\w*+)(?(open)\s*\))",
            re.DOTALL | re.IGNORECASE,
        )

    def code_of(self, text: str) -> str:
        """SQL without its strings, quoted names and comments."""
        return self.tokens.sub(lambda t: " " if t["quoted"] or t["comment"] else t[0], text)


STANDARD = Syntax()
DOLLAR_QUOTED = (
    r"""\be'(?:[^'\\]|\\.|'')*+'|'[^']*'|"[^"]*"|"""
    r"(?<![\w$])\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"
)


@dataclass(frozen=True)
class Query:
    """SQL with `:name` parameters, and their values."""

    text: str
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, sql: str | Template, params: Mapping[str, Any] | None = None) -> Self:
        """Build a query from text or a t-string, whose interpolations become parameters."""
        if params is not None and not isinstance(params, Mapping):
            raise SettingsError("params= is a dict, with a value for each :name in the SQL.")
        if isinstance(sql, str):
            return cls(sql, params or {})
        if any(part.conversion or part.format_spec for part in sql.interpolations):
            raise SettingsError("A t-string value is bound as it is. Remove its ! or : format.")
        values = {f"{_TSTRING_VALUE}{index}": value for index, value in enumerate(sql.values)}
        marks = [*(f" :{name} " for name in values), ""]
        text = "".join(piece + mark for piece, mark in zip(sql.strings, marks, strict=True))
        return cls(text, {**(params or {}), **values})

    def bind(
        self, placeholder: Callable[[int], str], syntax: Syntax = STANDARD
    ) -> tuple[str, list[Any]]:
        """The text with the driver's positional placeholders, and the values. Lists expand."""
        if "\0" in self.text:
            raise SettingsError("The SQL holds a NUL character. Remove it.")
        values: list[Any] = []

        def mark(value: object) -> str:
            values.append(value)
            return placeholder(len(values))

        def bracketed(items: list[Any]) -> str:
            """Items that are lists are rows, as in `(a, b) in :pairs`."""
            return f"({', '.join(bracketed(i) if isinstance(i, list) else mark(i) for i in items)})"

        def replace(token: re.Match[str]) -> str:
            if token["quoted"] and f":{_TSTRING_VALUE}" in token[0]:
                raise SettingsError("A t-string value stands inside quotes. Remove the quotes.")
            if (name := token["name"]) is None:
                return token[0]
            if name not in self.params:
                hint = suggestion(name, self.params) if self.params else ""
                raise SettingsError(
                    f"The SQL uses :{name}. Give its value in params=, or for a magic in a "
                    f"variable of that name. {hint}".strip()
                )
            value, test = _ordinary(self.params[name]), (token["test"] or "").rstrip("( \t\r\n")
            if not test and self._only_tests_for_null(token):
                # PostgreSQL cannot type a parameter here, and only its presence matters.
                return "null" if value is None else "1"
            if not test and (syntax.arrays or not isinstance(value, list)):
                return mark(value)
            if test and value == []:
                return syntax.in_nothing[test.lower().startswith("not")]
            return f"{test} {bracketed(value if isinstance(value, list) else [value])}".lstrip()

        self._refuse_driver_style(syntax)
        return syntax.tokens.sub(replace, self.text), values

    def _only_tests_for_null(self, token: re.Match[str]) -> bool:
        """Whether a parameter stands as in `(:ward is null or ward = :ward)`."""
        return bool(
            _NULL_TEST.match(self.text, token.end())
            and _CONDITION_START.search(self.text[: token.start()].rstrip()[-8:])
        )

    def _refuse_driver_style(self, syntax: Syntax) -> None:
        if self.params and "%(" in self.text:
            for name in re.findall(r"%\((\w+)\)s\b", syntax.code_of(self.text)):
                if name in self.params:
                    raise SettingsError(f"Write the parameter %({name})s as :{name}.")

    def statements(self, syntax: Syntax = STANDARD) -> list[Self]:
        """The parts between semicolons that hold more than comments."""
        ends = [token.start() for token in syntax.tokens.finditer(self.text) if token["end"]]
        spans = zip([-1, *ends], [*ends, None], strict=True)
        parts = [type(self)(self.text[start + 1 : end], self.params) for start, end in spans]
        return [part for part in parts if part.verb(syntax)]

    def verb(self, syntax: Syntax = STANDARD) -> str:
        """The first word, in lower case."""
        bare = syntax.tokens.sub(lambda token: " " if token["comment"] else token[0], self.text)
        first = re.search(r"\w+|[^\s(]", bare)
        return first[0].lower() if first else ""

    def for_reading(self, syntax: Syntax = STANDARD) -> Self:
        """The one query that the text holds. Anything else could end a read-only transaction."""
        statements = self.statements(syntax)
        if len(statements) != 1 or statements[0].verb(syntax) not in _READING_VERBS:
            raise SettingsError(
                "A reader is read-only, and runs one query such as SELECT or SHOW. "
                "Use a writer's execute() for other statements."
            )
        return statements[0]


def _ordinary(value: Any) -> Any:
    """The built-in value that a NumPy, pandas or Arrow object stands for."""
    if isinstance(value, float):
        return None if value != value else float(value)
    if type(value).__name__ in {"NAType", "NaTType"}:
        return None
    if type(value).__name__ in {"datetime64", "timedelta64"}:
        import pandas as pd

        return _ordinary(pd.Series([value]).iloc[0])
    if getattr(value, "nanosecond", 0):
        raise SettingsError("A parameter has nanoseconds, which drivers cut off. Round it.")
    # A frame holds a date as a midnight in seconds, and SQLite compares the two as unequal text.
    if type(value).__name__ == "Timestamp" and value.unit == "s" and value.tzinfo is None:
        return value.date() if value == value.normalize() else value.to_pydatetime()
    for conversion in ("to_pylist", "as_py"):
        if hasattr(value, conversion):
            return _ordinary(getattr(value, conversion)())
    if isinstance(value, list | tuple | set | frozenset | range) or getattr(value, "ndim", 0) > 0:
        return [_ordinary(item) for item in value]
    for conversion in ("to_pydatetime", "to_pytimedelta", "item"):
        if hasattr(value, conversion):
            return _ordinary(getattr(value, conversion)())
    return value
