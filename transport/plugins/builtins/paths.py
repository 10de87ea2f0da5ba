"""Slash paths into objects, such as `address/lines/0` and `contacts/*/email`."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from transport.errors import SettingsError
from transport.plugins.builtins.rules import UnfitError

type Slot = tuple[Any, Any]
"""An object and one of its keys, or a list and one of its positions."""

_DOCUMENT = re.compile(r'[\s\[]*\{\s*"')


def steps_of(path: object) -> list[str]:
    if not isinstance(path, str) or not path.strip("/") or "**" in path:
        raise SettingsError("A field path is names joined by '/', like 'address/city' or 'a/*/b'.")
    return path.strip("/").split("/")


def slots(document: Any, steps: Sequence[str]) -> Iterator[Slot]:
    """Every place that a path leads to. A name applied to a list applies to each of its items."""
    step, rest = steps[0], steps[1:]
    keys: list[Any] = []
    if isinstance(document, dict):
        keys = [step] if step in document else [k for k in document if fnmatchcase(str(k), step)]
        if not keys and _nearly_names_a_key(document, step):
            raise UnfitError(
                f"the path's {step!r} nearly names a field. Match its case, and join names with '/'"
            )
    elif isinstance(document, str) and _DOCUMENT.match(document):
        raise UnfitError("the path leads into JSON that is held as text. Mask that field whole")
    elif isinstance(document, list):
        keys = [at for at in range(len(document)) if fnmatchcase(str(at), step)]
        if not keys and not step.isdecimal():
            for item in document:
                yield from slots(item, steps)
    for key in keys:
        yield from slots(document[key], rest) if rest else [(document, key)]


def _nearly_names_a_key(document: dict[Any, Any], step: str) -> bool:
    """A path that finds nothing masks nothing, so a slip in its spelling must not pass."""
    meant = step.casefold()
    return any(
        (name := str(key).casefold()) == meant
        or (meant.startswith(f"{name}.") and isinstance(value, dict | list))
        for key, value in document.items()
    )
