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


def given_rows(parent: Any) -> Iterable[Mapping[str, Any]]:
    rows: Iterable[Mapping[str, Any]] = (
        parent.to_dict("records") if hasattr(parent, "to_dict") else parent
    )
    return rows


def child_addresses(
    template: str, parents: Iterable[Mapping[str, Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each distinct address, with the `parent_` columns that its rows get."""
    names, seen = PLACEHOLDER.findall(template), set()
    for number, row in enumerate(parents, 1):
        if not isinstance(row, Mapping):
            raise SettingsError("The rows of parent= are dicts, as in [{'id': 1}].")
        url = template
        for name in names:
            url = url.replace(f"{{{name}}}", _segment(row, name, number))
        if url not in seen:
            seen.add(url)
            yield url, {f"parent_{name}": row[name] for name in names}


def _segment(row: Mapping[str, Any], name: str, number: int) -> str:
    if name not in row:
        raise NotFoundError(f"Row {number} of the parent has no {name!r}. {suggestion(name, row)}")
    value = row[name]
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
