"""Turns patterns such as `orders`, `users.*` and `!users.ssn` into scans."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from transport.catalog import Stream
from transport.contract import Scan, Source
from transport.errors import NotFoundError, suggestion


def select(source: Source, patterns: Sequence[str], template: Scan) -> list[Scan]:
    """A scan, like the template, for each selected stream. Exclusions alone start from all."""
    names = dict.fromkeys(source.names())
    describe = functools.cache(source.describe)
    wanted: dict[str, list[str] | None] = {}
    excluded: dict[str, list[str]] = {}
    included = [pattern for pattern in patterns if not pattern.startswith("!")]
    if not included:
        wanted = dict.fromkeys(names)
    for pattern in included:
        for stream, columns in _matches(describe, names, pattern).items():
            so_far = wanted.get(stream, [])
            wanted[stream] = None if columns is None or so_far is None else so_far + columns
    for pattern in (pattern[1:] for pattern in patterns if pattern.startswith("!")):
        for stream, columns in _matches(describe, names, pattern).items():
            if columns is None:
                wanted.pop(stream, None)
            else:
                excluded.setdefault(stream, []).extend(columns)
    return [
        replace(
            template,
            stream=stream,
            columns=template.columns if columns is None else tuple(dict.fromkeys(columns)),
            exclude=tuple(excluded.get(stream, ())),
        )
        for stream, columns in wanted.items()
    ]


def _matches(
    describe: Callable[[str], Stream], names: Collection[str], pattern: str
) -> dict[str, list[str] | None]:
    """The streams that a pattern names, each with its columns, or None for the whole stream."""
    found: dict[str, list[str] | None] = dict.fromkeys(_named(names, pattern))
    if found:
        return found
    known = list(names)
    for dot in (index for index, letter in enumerate(pattern) if letter == "."):
        for stream in _named(names, pattern[:dot]):
            if pattern[dot + 1 :] == "*":
                found[stream] = None
                continue
            columns = [column.name for column in describe(stream).columns]
            known += [f"{stream}.{column}" for column in columns]
            if chosen := _named(columns, pattern[dot + 1 :]):
                found[stream] = chosen
    if not found:
        raise NotFoundError(f"select: {pattern!r} matches nothing. {suggestion(pattern, known)}")
    return found


def _named(names: Collection[str], pattern: str) -> list[str]:
    if pattern in names:
        return [pattern]
    return [name for name in names if fnmatchcase(name, pattern)]
