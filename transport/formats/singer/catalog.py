"""A Singer catalog document: its streams, and what it selects."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from transport.errors import DataError
from transport.formats.singer.schema import Schema, properties_of
from transport.formats.singer.shaping import FieldPath

type Document = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Entry:
    """One stream of a catalog. Its name is `stream` or, where streams share that, its id."""

    name: str
    document: Document

    @property
    def id(self) -> str:
        return str(self.document.get("tap_stream_id") or self.name)

    @property
    def stream(self) -> str:
        return _stream_name(self.document)

    @property
    def schema(self) -> Schema:
        schema = self.document.get("schema")
        return schema if isinstance(schema, dict) else {}

    @cached_property
    def fields(self) -> dict[str, Any]:
        return properties_of(self.schema, self.schema)

    @cached_property
    def _metadata(self) -> dict[FieldPath, Document]:
        found: dict[FieldPath, Document] = {}
        for path, metadata in _metadata_in(self.document):
            found.setdefault(path, {}).update(metadata)
        return found

    def about(self, *path: str) -> Document:
        """The metadata of a field or, with no path, of the stream."""
        written_in = self.fields.get(path[0]) if len(path) == 1 else None if path else self.schema
        in_schema = written_in if isinstance(written_in, dict) else {}
        # Very old taps keep these inside the schema.
        old = {name: in_schema[name] for name in ("selected", "inclusion") if name in in_schema}
        return old | self._metadata.get(path, {})

    def setting(self, name: str) -> Any:
        """A setting of the stream, from its metadata or from the entry itself."""
        return self.about().get(name) or self.document.get(name.replace("-", "_"))

    @property
    def key(self) -> tuple[str, ...]:
        places = ("table-key-properties", "view-key-properties", "key-properties")
        return as_names(next(filter(None, map(self.setting, places)), ()))

    @property
    def selected(self) -> bool:
        return _is_selected(self.about(), parent=False)

    def deselected(self) -> set[FieldPath]:
        """The fields, at any depth, that are left out when the stream is selected."""
        paths = {(name,) for name in self.fields} | (self._metadata.keys() - {()})
        return {path for path in paths if not _is_selected(self.about(*path), parent=True)}

    def edited(
        self, *, selected: bool, dropped: Collection[FieldPath] = (), **settings: str | None
    ) -> Document:
        """A copy with its selection and settings written wherever some tap looks for them."""
        items = [_copied(item) for item in self.document.get("metadata") or ()]
        document = self.document | {"metadata": items}
        for path in [(), *((name,) for name in self.fields if selected)]:
            if path not in self._metadata:
                crumbs = ["properties", *path] if path else []
                items.append({"breadcrumb": crumbs, "metadata": {}})
        for path, metadata in _metadata_in(document):
            if not path:
                metadata["selected"] = selected
                metadata |= {n.replace("_", "-"): v for n, v in settings.items() if v is not None}
            elif selected:
                metadata["selected"] = path not in dropped
        if isinstance(schema := document.get("schema"), dict):
            document["schema"] = schema | {"selected": selected}
        return document | {name: value for name, value in settings.items() if value is not None}


def entries_of(catalog: Any, origin: str) -> dict[str, Entry]:
    streams = catalog.get("streams") if isinstance(catalog, dict) else None
    if not isinstance(streams, list) or not all(
        isinstance(entry, dict) and _stream_name(entry) for entry in streams
    ):
        raise DataError(f'{origin} is not a Singer catalog: it needs "streams", each with a name.')
    counts = Counter(map(_stream_name, streams))
    entries = {}
    for document in streams:
        name = _stream_name(document)
        name = name if counts[name] == 1 else str(document.get("tap_stream_id") or name)
        entries[name] = Entry(name, document)
    return entries


def as_names(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given or ()))


def _stream_name(document: Document) -> str:
    return str(document.get("stream") or document.get("tap_stream_id") or "")


def _copied(item: Any) -> Any:
    has_metadata = isinstance(item, dict) and isinstance(item.get("metadata"), dict)
    return item | {"metadata": dict(item["metadata"])} if has_metadata else item


def _metadata_in(document: Document) -> Iterator[tuple[FieldPath, Document]]:
    for item in document.get("metadata") or ():
        if isinstance(item, dict) and isinstance(item.get("metadata"), dict):
            yield _path(item.get("breadcrumb") or []), item["metadata"]


def _path(breadcrumb: list[Any]) -> FieldPath:
    """The names in a breadcrumb, without the `properties` and `items` between them."""
    names, crumbs = [], iter(map(str, breadcrumb))
    for crumb in crumbs:
        if crumb != "items":
            names.append(next(crumbs, crumb) if crumb == "properties" else crumb)
    return tuple(names)


def _is_selected(metadata: Document, *, parent: bool) -> bool:
    if metadata.get("inclusion") == "unsupported":
        return False
    # Some taps mark every stream `automatic`, and a user can still deselect one of those.
    if metadata.get("inclusion") == "automatic" and parent:
        return True
    for rule in ("selected", "selected-by-default"):
        if metadata.get(rule) is not None:
            return str(metadata[rule]).lower() in {"true", "1"}
    return parent
