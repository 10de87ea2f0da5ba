"""What is ticked in a catalog, and the `select=` patterns that say the same."""

import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass

from transport import Catalog, SettingsError, Stream
from transport.errors import suggestion

FULL, INCREMENTAL, LOG_BASED = "FULL_TABLE", "INCREMENTAL", "LOG_BASED"
METHOD_LABELS = {FULL: "Full table", INCREMENTAL: "Incremental", LOG_BASED: "Change log"}
_CHANGE_TIME = re.compile("updat|modif|chang", re.IGNORECASE)


@dataclass(frozen=True)
class Replication:
    method: str
    key: str | None = None


class Choices:
    def __init__(self, catalog: Catalog, *, is_tap: bool) -> None:
        self.catalog, self.is_tap = catalog, is_tap
        self._ticked: set[str] = set()
        self._left_out: dict[str, set[str]] = {}
        self._replication: dict[str, Replication] = {}

    def __contains__(self, stream: str) -> bool:
        return stream in self._ticked

    def streams(self) -> list[Stream]:
        return [stream for stream in self.catalog if stream.name in self._ticked]

    def clear(self) -> None:
        self._ticked.clear()
        self._left_out.clear()

    def tick(self, stream: Stream, on: bool) -> None:
        if not on:
            self._ticked.discard(stream.name)
            return
        self._ticked.add(stream.name)
        if not self.fields(stream):
            self._left_out.pop(stream.name, None)

    def tick_fields(self, stream: Stream, names: Iterable[str], on: bool) -> None:
        """A stream is ticked when its fields are chosen, and unticked when none is left."""
        left_out = self._left_out.setdefault(stream.name, set())
        (left_out.difference_update if on else left_out.update)(names)
        if self.fields(stream) or not stream.columns:
            self._ticked.add(stream.name)
        else:
            self._ticked.discard(stream.name)

    def locked(self, stream: Stream) -> set[str]:
        """The fields that a tap always sends, and the one that an incremental load follows."""
        key = self.replication(stream).key
        return {c.name for c in stream.columns if c.inclusion == "automatic" or c.name == key}

    def fields(self, stream: Stream) -> list[str]:
        left_out = self._left_out.get(stream.name, set()) - self.locked(stream)
        return [name for name in _readable(stream) if name not in left_out]

    def methods(self, stream: Stream) -> list[str]:
        if stream.method and stream.method_forced:
            return [stream.method]
        incremental = [INCREMENTAL] if self.keys(stream) else []
        offered = [FULL, *incremental, *([LOG_BASED] if self.is_tap else [])]
        return list(dict.fromkeys([*offered, self.replication(stream).method]))

    def keys(self, stream: Stream) -> list[str]:
        """The fields that an incremental load may follow, the likeliest first."""
        cursors = sorted(stream.cursors, key=lambda name: not _CHANGE_TIME.search(name))
        likely = [*filter(None, [stream.cursor]), *cursors]
        others = [] if self.is_tap and likely else _readable(stream)
        return list(dict.fromkeys([*likely, *others]))

    def replication(self, stream: Stream) -> Replication:
        method = stream.method or FULL
        usual = Replication(method, stream.cursor if method == INCREMENTAL else None)
        return self._replication.get(stream.name, usual)

    def replicate(self, stream: Stream, method: str, key: str | None = None) -> None:
        if method not in self.methods(stream):
            hint = suggestion(method, self.methods(stream))
            raise SettingsError(f"{stream.name!r} cannot be replicated by {method!r}. {hint}")
        keys = self.keys(stream)
        if key is not None and key not in keys:
            hint = suggestion(key, keys)
            raise SettingsError(f"{key!r} cannot be the replication key of {stream.name!r}. {hint}")
        key = (key or next(iter(keys), None)) if method == INCREMENTAL else None
        self._replication[stream.name] = Replication(method, key)

    def replication_setting(self, streams: Iterable[Stream]) -> dict[str, dict[str, str]]:
        """The methods and keys that the user chose, as a tap's `replication=` takes them."""
        chosen = {s.name: self._replication[s.name] for s in streams if s.name in self._replication}
        return {
            name: {"method": how.method, **({"key": how.key} if how.key else {})}
            for name, how in chosen.items()
        }

    def patterns(self, streams: Iterable[Stream]) -> list[str]:
        """For each stream, the fields kept or the fields left out, whichever are fewer."""
        patterns = []
        for stream in streams:
            # A pattern that starts with ! would leave the stream out.
            name = f"?{glob.escape(stream.name[1:])}" if stream.name[:1] == "!" else stream.name
            kept = self.fields(stream)
            known = set(kept)
            left_out = [field for field in _readable(stream) if field not in known]
            if len(left_out) < len(kept) or not left_out:
                patterns += [name, *(f"!{self._path(name, field)}" for field in left_out)]
            else:
                patterns += [self._path(name, field) for field in kept]
        return patterns

    def _path(self, stream: str, field: str) -> str:
        path = f"{stream}.{'[*]' if field == '*' else field}"
        if path in self.catalog:
            raise SettingsError(
                f"{path!r} names both a stream and a field, so select= cannot tell them apart. "
                f"Take all of {stream!r}, and remove fields with the plugin keep or drop."
            )
        return path


def _readable(stream: Stream) -> list[str]:
    return [column.name for column in stream.columns if column.inclusion != "unsupported"]
