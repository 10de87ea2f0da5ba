"""PipelineWise's seven transformations."""

import re
from functools import partial, reduce
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import SettingsError, suggestion
from transport.plugins.builtins.conditions import conditions
from transport.plugins.builtins.dates import first_of_january
from transport.plugins.builtins.paths import Slot, slots, steps_of
from transport.plugins.builtins.rules import (
    Change,
    Rule,
    each_distinct,
    each_type,
    nulls,
    wrong_type,
)
from transport.values.casting import try_cast
from transport.values.json_values import json_column, python_values
from transport.values.kinds import NUMBERS, Column, kind
from transport.values.text import to_json
from transport.values.unify import unify_columns

TYPES = (
    "SET-NULL",
    "HASH",
    "HASH-SKIP-FIRST-n",
    "MASK-DATE",
    "MASK-NUMBER",
    "MASK-HIDDEN",
    "MASK-STRING-SKIP-ENDS-n",
)


def mask(column: str, type: str, when: Any = None, field_paths: Any = None) -> Rule:  # noqa: A002
    name = str(type).upper().replace("_", "-")
    change, tests = _change(name), conditions(when)
    whole = partial(each_type, change=change)
    if field_paths is not None:
        listed = field_paths if isinstance(field_paths, list | tuple) else [field_paths]
        if paths := [steps_of(path) for path in listed]:
            whole = partial(_in_fields, paths, change)

    def chosen(others: tuple[Column, ...]) -> Column:
        return reduce(pc.and_, (t.holds(other) for t, other in zip(tests, others, strict=True)))

    def apply(values: Column, *others: Column) -> Column:
        return _where(chosen(others), values, whole) if tests else whole(values)

    def count(values: Column, *others: Column) -> int:
        reached = values.filter(chosen(others)) if tests else values
        return len(reached) - int(reached.null_count)

    also_reads = tuple(test.column for test in tests)
    distinct = name.startswith("HASH") and not tests
    return Rule(name, column, apply, also_reads, count, keeps_distinct=distinct)


def _change(name: str) -> Change:
    numbered = re.fullmatch(r"(.+)-([1-9])", name)
    match numbered.groups() if numbered else name:
        case "SET-NULL":
            return lambda values: nulls(values, values.type)
        case "MASK-HIDDEN":
            return lambda values: pa.chunked_array([pa.repeat("hidden", len(values))])
        case "MASK-NUMBER":
            return _zeros
        case "MASK-DATE":
            return first_of_january
        case "HASH":
            return partial(_hashed, 0)
        case "HASH-SKIP-FIRST", digit:
            return partial(_hashed, int(digit))
        case "MASK-STRING-SKIP-ENDS", digit:
            return partial(_starred, int(digit))
    raise SettingsError(f"{name!r} is not a mask type. {suggestion(name, TYPES)} n is 1 to 9.")


def _zeros(values: Column) -> Column:
    zeros = pa.chunked_array([np.zeros(len(values), np.int64)])
    return try_cast(zeros, values.type) if kind(values.type) in NUMBERS else zeros


def _starred(n: int, values: Column) -> Column:
    text = _text(values)
    length, nothing = pc.utf8_length(text), pa.scalar("", text.type)
    long = pc.greater(length, 2 * n)
    hidden = pc.if_else(long, pc.subtract(length, 2 * n), length)
    stars = pc.binary_repeat(pa.scalar("*", text.type), hidden.fill_null(0))
    shown = pc.if_else(long, text, nothing)
    first, last = pc.utf8_slice_codeunits(shown, 0, n), pc.utf8_slice_codeunits(shown, -n)
    return pc.binary_join_element_wise(first, stars, last, nothing)


def _hashed(n: int, values: Column) -> Column:
    # PipelineWise keeps n characters but skips n bytes. Hashes that it has stored must match.
    def hashed(text: str) -> str:
        return text[:n] + sha256(text.encode()[n:]).hexdigest()

    return each_distinct(_text(values), hashed, pa.large_string())


def _text(values: Column) -> Column:
    if values.null_count == len(values):
        return nulls(values, pa.large_string())
    if kind(values.type) != "text":
        raise wrong_type(values, "text")
    return values.cast(pa.large_string())


def _where(chosen: Column, values: Column, change: Change) -> Column:
    flags = chosen.to_numpy()
    parts = [change(values.filter(chosen)), values.filter(pc.invert(chosen))]
    if kind(values.type) == "json":
        parts[0] = to_json(parts[0])
    elif len({kind(part.type) for part in parts if part.null_count < len(part)}) > 1:
        parts = [to_json(part) for part in parts]
    elif parts[0].null_count == len(parts[0]):
        parts[0] = nulls(parts[0], values.type)
    places = np.where(flags, np.cumsum(flags), len(parts[0]) + np.cumsum(~flags)) - 1
    return unify_columns(parts).take(places)


def _in_fields(paths: list[list[str]], change: Change, values: Column) -> Column:
    """Change the fields of each object. Any other value has none, and is changed whole."""
    if kind(values.type) not in {"json", "nested"}:
        return change(values)
    documents = python_values(to_json(values))
    objects = [document for document in documents if isinstance(document, dict)]
    others = [(documents, row) for row, each in enumerate(documents) if not isinstance(each, dict)]
    _change_slots(others, change)
    for path in paths:
        _change_slots([slot for each in objects for slot in slots(each, path)], change)
    return json_column(documents)


def _change_slots(places: list[Slot], change: Change) -> None:
    changed = each_type(json_column(holder[key] for holder, key in places), change)
    for (holder, key), value in zip(places, python_values(changed), strict=True):
        holder[key] = value
