"""Reads an endpoint once for each row of a parent."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, urljoin

from transport.errors import DataError, NotFoundError, SettingsError, suggestion
from transport.options import validate
from transport.providers.http.options import PLACEHOLDER, Connection, HttpOptions
from transport.providers.http.urls import as_text, shares_origin

_CREDENTIALS = ("headers", "auth", "session", "cert")


def parent_options(child: HttpOptions) -> HttpOptions | None:
    """The parent endpoint's settings, or None if the parent is given as rows.

    It has the child's connection, though not its credentials if it is at another origin.
    """
    given = {"url": child.parent} if isinstance(child.parent, str) else child.parent
    if not isinstance(given, Mapping):
        return None
    if "url" not in given:
        raise SettingsError("parent= needs a url, or else a list of rows.")
    url = urljoin(child.url, given["url"])
    names = set(Connection.model_fields)
    names -= set() if shares_origin(child.url, url) else set(_CREDENTIALS)
    inherited = {name: getattr(child, name) for name in names}
    return validate(HttpOptions, {**inherited, **given, "url": url}, "parent=")


def child_addresses(template: str, parents: Iterable[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each distinct address, with the `parent_` columns that its rows get."""
    names, seen = PLACEHOLDER.findall(template), set()
    for number, row in enumerate(parents, 1):
        values = {name: _value(row, name, number, alone=len(set(names)) == 1) for name in names}
        url = template
        for name, value in values.items():
            url = url.replace(f"{{{name}}}", _segment(value, name, number))
        if url not in seen:
            seen.add(url)
            yield url, {f"parent_{name.replace('.', '__')}": v for name, v in values.items()}


def _value(row: Any, name: str, number: int, *, alone: bool) -> Any:
    """A field of the row, where dots lead into objects. A lone placeholder takes a bare value."""
    if not isinstance(row, Mapping) and not alone:
        raise SettingsError("With several placeholders, the rows of parent= must be dicts.")
    value = row
    for key in () if not isinstance(row, Mapping) else [name] if name in row else name.split("."):
        if not isinstance(value, Mapping) or key not in value:
            hint = suggestion(key, value if isinstance(value, Mapping) else row)
            raise NotFoundError(f"Row {number} of the parent has no {name!r}. {hint}")
        value = value[key]
    # pandas turns whole numbers into floats once their column has held a null.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _segment(value: Any, name: str, number: int) -> str:
    # Escaping does not help the dots: servers and requests alike read %2E%2E as "go up".
    if value is None or as_text(value) in {"", ".", "..", "nan", "<NA>"}:
        raise DataError(
            f"In row {number} of the parent, {name!r} is null, empty or only dots, so it makes "
            "no address. Leave the row out with the parent's records=."
        )
    return quote(as_text(value), safe="")


def with_parent(records: list[Any], columns: Mapping[str, Any]) -> list[Any]:
    for name, value in columns.items():
        if any(record.get(name, value) != value for record in records):
            raise DataError(
                f"The child rows have a column {name!r} of their own. Rename the parent's with "
                "its records=, as in '[].{user: id}', and use that name in url=."
            )
    return [{**record, **columns} for record in records]
