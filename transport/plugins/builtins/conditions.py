"""The `when` of a mask."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import SettingsError, suggestion
from transport.plugins.builtins.paths import slots, steps_of
from transport.plugins.builtins.rules import Change, UnfitError, each_distinct, each_type
from transport.values.casting import Leeway, try_cast
from transport.values.json_values import json_column, python_values
from transport.values.kinds import JSON, Column, kind
from transport.values.objects import column_from_objects
from transport.values.text import to_text

_FIELDS = ("column", "equals", "regex_match", "field_path")
_FORM = "Give 'when' as a list of {'column': …, 'equals': …} or {'column': …, 'regex_match': …}."


@dataclass(frozen=True)
class Condition:
    column: str
    test: Change
    path: list[str] | None

    def holds(self, values: Column) -> Column:
        if self.path is None:
            return each_type(values, self.test).fill_null(False)
        parsed = try_cast(values, JSON) if kind(values.type) == "text" else values
        found = [
            (row, holder[key])
            for row, document in enumerate(python_values(parsed))
            for holder, key in slots(document, self.path)
        ]
        passed = each_type(json_column(value for _, value in found), self.test).fill_null(False)
        rows = np.zeros(len(values), bool)
        rows[np.array([row for row, _ in found], np.int64)[passed.to_numpy()]] = True
        return pa.chunked_array([rows])


def conditions(when: object) -> list[Condition]:
    listed = [] if when is None else [when] if isinstance(when, Mapping) else when
    if not isinstance(listed, list | tuple) or not all(isinstance(c, Mapping) for c in listed):
        raise SettingsError(_FORM)
    return [_parsed(given) for given in listed]


def _parsed(given: Mapping[str, Any]) -> Condition:
    for name in given.keys() - _FIELDS:
        raise SettingsError(f"A condition has no {name!r}. {suggestion(str(name), _FIELDS)}")
    if "column" not in given or ("equals" in given) == ("regex_match" in given):
        raise SettingsError(_FORM)
    path = steps_of(given["field_path"]) if given.get("field_path") is not None else None
    if "equals" in given:
        return Condition(str(given["column"]), partial(_equals, given["equals"]), path)
    try:
        pattern = re.compile(given["regex_match"])
    except re.PatternError, TypeError:
        raise SettingsError(
            f"The 'regex_match' for {given['column']!r} is not a regular expression. Correct it."
        ) from None
    return Condition(str(given["column"]), partial(_matches, pattern), path)


def _equals(wanted: object, values: Column) -> Column:
    if wanted is None:
        return values.is_null()
    if kind(values.type) in {"json", "nested", "null"}:
        return pa.chunked_array([[value == wanted for value in python_values(values)]], pa.bool_())
    if isinstance(wanted, list | tuple | set | dict):
        raise UnfitError("a condition's 'equals' takes one value. For several, use 'regex_match'")
    leeway = Leeway(timezone=getattr(values.type, "tz", None) or "UTC")
    operand = try_cast(column_from_objects([wanted], "equals"), values.type, leeway)
    if operand is None:
        return pa.chunked_array([np.zeros(len(values), bool)])
    return pc.equal(values, operand[0])


def _matches(pattern: re.Pattern[str], values: Column) -> Column:
    return each_distinct(to_text(values), lambda text: bool(pattern.search(text)), pa.bool_())
