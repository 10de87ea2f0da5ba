"""A stream of Singer messages as batches, activations and checkpoints."""

import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import pyarrow as pa

from transport.contract import Activation, Batch, Checkpoint, Event
from transport.errors import DataError, TransportError
from transport.formats.singer import batch_files
from transport.formats.singer.columns import empty_table, in_layout
from transport.formats.singer.messages import Message, Parser, whole_lines
from transport.formats.singer.records import Record, table_of
from transport.formats.singer.schema import DELETED_AT, Layout, Schema, layout_of, required_of
from transport.formats.singer.shaping import FieldPath, flat_layout, flattened, pruned
from transport.values.json_values import decode

EXTRACTED_AT = "_sdc_extracted_at"
_BATCH_BYTES = 12 << 20
_PARSING_THREADS = 2
_QUIET_SECONDS = 0.5


@dataclass(frozen=True)
class Route:
    """Where a stream's rows go, and what is left out of them."""

    name: str
    dropped: Collection[FieldPath] = ()
    schema: Schema = field(default_factory=dict)
    """Stands in for the SCHEMA message until one arrives."""
    key: tuple[str, ...] = ()
    cursor: str | None = None


@dataclass(frozen=True)
class Decoding:
    route: Callable[[str], Route | None] = Route
    """Given the name in the messages. None skips the stream."""
    flatten_levels: int = 0
    strict: bool = False
    """Refuse a RECORD before its SCHEMA, or one without a required field."""
    time_extracted: bool = False
    """Keep each message's `time_extracted`, as a column."""
    hold_seconds: float = 1.0
    """How long rows may wait for others to share their batch."""
    checkpoint_seconds: float = 0.0
    """The least time between checkpoints, while messages keep coming."""
    remind_seconds: float | None = None
    """If the input is idle this long after the first rows, give one batch with no rows, so that
    a caller who is waiting to see more of the stream can stop waiting."""


@dataclass(frozen=True, eq=False)
class _Shape:
    """One stream under one SCHEMA."""

    route: Route
    declaration: object
    key: tuple[str, ...]
    layout: Layout
    flat: Layout
    required: list[str]


type _Held = dict[tuple[_Shape, int | None], list[Record]]


class Decoder:
    """Reads one stream of messages. Rows of one stream keep their order.

    Records are held until there are enough for a large batch, however many states lie between
    them. Only the last of those states is given, after exactly the rows that came before it.
    """

    def __init__(self, decoding: Decoding) -> None:
        self._decoding = decoding
        self.parser = Parser()
        self.skipped: set[str] = set()
        """The streams that had rows and no route."""
        self._shapes: dict[str, _Shape | None] = {}
        self._unannounced: dict[str, _Shape] = {}
        self._versions: dict[str, tuple[_Shape, int | None]] = {}
        self._activated: dict[str, int] = {}
        self._before_state: _Held = {}
        self._after_state: _Held = {}
        self._state: msgspec.Raw | None = None
        self._state_is_overtaken = False
        self._reminder: tuple[float, Batch] | None = None
        self._remind_after = decoding.remind_seconds
        self._held_bytes = 0
        self._flushed_at = self._checkpointed_at = time.monotonic()
        self._ready: deque[Event | Future[Batch]] = deque()
        self._flushes: deque[Future[Batch]] = deque()
        self._pool = ThreadPoolExecutor(_PARSING_THREADS, thread_name_prefix="transport-singer")

    def events(self, blocks: Iterable[bytes]) -> Generator[Event]:
        """An empty block says that the input is idle."""
        try:
            try:
                yield from self._while_input_lasts(blocks)
            except TransportError:
                # What came before the last state is sound, and a rerun need not fetch it again.
                self._after_state = {}
                self._flush(checkpoint=not self._state_is_overtaken)
                yield from self._finished(wait=True)
                raise
            self._flush(checkpoint=False)
            self._announce()
            self._flush(checkpoint=True)
            yield from self._finished(wait=True)
        finally:
            self._pool.shutdown(cancel_futures=True)

    @property
    def has_heard_of_a_stream(self) -> bool:
        return bool(self._shapes)

    def _while_input_lasts(self, blocks: Iterable[bytes]) -> Iterator[Event]:
        decoding, heard_at = self._decoding, time.monotonic()
        parse = self.parser.messages if decoding.time_extracted else self.parser.merged_messages
        for lines in whole_lines(blocks):
            self._held_bytes += len(lines)
            for _ in self._take(parse(lines)):
                yield from self._finished()
            now = time.monotonic()
            heard_at = now if lines else heard_at
            quiet = now - heard_at > _QUIET_SECONDS
            overdue = now - self._flushed_at >= decoding.hold_seconds
            if quiet or overdue or self._held_bytes >= _BATCH_BYTES:
                self._flush(checkpoint=quiet or None)
            if quiet and self._reminder and now > self._reminder[0]:
                self._ready.append(self._reminder[1])
                self._reminder = None
            yield from self._finished(wait=not (lines and decoding.hold_seconds))

    def _take(self, messages: Iterable[Message]) -> Iterator[None]:
        """Pauses wherever batches may have become ready."""
        stream: object = object()
        version, hold = None, list[Record]().append
        plain = not self._decoding.time_extracted
        for message in messages:
            if message.stream == stream and message.type == "RECORD" and message.version == version:
                hold(message.record if plain else _with_time_extracted(message))
                continue
            stream = object()
            match str(message.type).upper():
                case "RECORD":
                    hold = self._holder(message).append
                    stream, version = message.stream, message.version
                    hold(message.record if plain else _with_time_extracted(message))
                case "STATE":
                    self._take_state(message)
                case "SCHEMA":
                    self._take_schema(message)
                case "ACTIVATE_VERSION":
                    self._take_activation(message)
                case "BATCH":
                    yield from self._take_batch(message)
                case _ if message.record:
                    raise DataError("A Singer message has a record, and its type is not RECORD.")

    def _holder(self, message: Message) -> list[Record]:
        """The list in which the rows of this message wait."""
        if (shape := self._shape_for_rows(message)) is None:
            return []
        slot = (shape, _version(message))
        if self._versions.setdefault(shape.route.name, slot) != slot:
            self._flush()
            self._versions[shape.route.name] = slot
        return self._after_state.setdefault(slot, [])

    def _shape_for_rows(self, message: Message) -> _Shape | None:
        name = _stream(message)
        if name not in self._shapes:
            if self._decoding.strict:
                raise DataError(f"A record of {name!r} came before its SCHEMA. Send SCHEMA first.")
            route = self._decoding.route(name)
            self._shapes[name] = (
                None if route is None else self._shape(route, None, route.schema, route.key)
            )
        if (shape := self._shapes[name]) is None:
            self.skipped.add(name)
        self._unannounced.pop(name, None)
        return shape

    def _take_state(self, message: Message) -> None:
        # Several taps open with an empty state, which must not replace a saved one.
        if len(message.value) < 16 and bytes(message.value).strip(b"{ \t}") in (b"", b"null"):
            return
        for slot, records in self._after_state.items():
            self._before_state.setdefault(slot, []).extend(records)
        self._after_state, self._state, self._state_is_overtaken = {}, message.value, False

    def _take_schema(self, message: Message) -> None:
        name, given = _stream(message), message.key_properties
        declaration = (bytes(message.schema), given)
        if (known := self._shapes.get(name)) and known.declaration == declaration:
            return
        if (route := self._decoding.route(name)) is None:
            self._shapes[name] = None
            return
        schema = _decoded(message.schema, f"The SCHEMA of {name!r}")
        key = [given] if isinstance(given, str) else given or route.key
        if not (isinstance(schema, dict) and isinstance(key, list | tuple)):
            raise DataError(f"The SCHEMA of {name!r} needs a schema and a list of key_properties.")
        shape = self._shape(route, declaration, schema, tuple(map(str, key)))
        self._shapes[name] = self._unannounced[name] = shape

    def _shape(
        self, route: Route, declaration: object, schema: Schema, key: tuple[str, ...]
    ) -> _Shape:
        decoding = self._decoding
        stamp = {EXTRACTED_AT: pa.timestamp("us", "UTC")} if decoding.time_extracted else {}
        layout = {n: t for n, t in layout_of(schema).items() if (n,) not in route.dropped}
        levels = decoding.flatten_levels
        flat = flat_layout(schema, levels, route.dropped) if levels else layout
        required = required_of(schema) if decoding.strict else []
        return _Shape(route, declaration, key, layout | stamp, flat | stamp, required)

    def _take_activation(self, message: Message) -> None:
        route, version = self._decoding.route(_stream(message)), _version(message)
        if route and version is not None and self._activated.get(route.name) != version:
            self._flush()
            self._activated[route.name] = version
            self._ready.append(Activation(route.name, version))

    def _take_batch(self, message: Message) -> Iterator[None]:
        if not isinstance(message.manifest, list):
            raise DataError(f"A BATCH of {_stream(message)!r} has no manifest, the list of files.")
        if (shape := self._shape_for_rows(message)) is None:
            return
        self._unannounced[_stream(message)] = shape
        for url in message.manifest:
            for part in batch_files.contents(str(url), message.encoding):
                if isinstance(part, tuple):
                    self._holder(message).extend(part[0])
                    self._held_bytes += part[1]
                    if self._held_bytes >= _BATCH_BYTES:
                        self._flush()
                else:
                    self._holder(message)
                    self._flush()
                    table = in_layout(part, shape.layout)
                    self._ready.append(self._batch(shape, _version(message), table))
                yield

    def _flush(self, *, checkpoint: bool | None = None) -> None:
        """Start parsing what is held, and give the last state if told to or if one is due.

        A state that later rows have overtaken is never due: a rerun from it would repeat them.
        """
        if checkpoint is None:
            waited = time.monotonic() - self._checkpointed_at
            checkpoint = (
                waited >= self._decoding.checkpoint_seconds and not self._state_is_overtaken
            )
        self._parse(self._before_state)
        if checkpoint and self._state is not None:
            self._ready.append(Checkpoint(_decoded(self._state, "A STATE")))
            self._state, self._checkpointed_at = None, time.monotonic()
        self._parse(self._after_state)
        self._state_is_overtaken |= bool(self._after_state)
        if self._ready and isinstance(last := self._ready[-1], Future):
            self._flushes.append(last)
        self._before_state, self._after_state = {}, {}
        self._held_bytes, self._flushed_at = 0, time.monotonic()

    def _parse(self, held: _Held) -> None:
        for (shape, version), records in held.items():
            if records:
                self._ready.append(self._pool.submit(self._parsed, shape, version, records))

    def _parsed(self, shape: _Shape, version: int | None, records: list[Record]) -> Batch:
        return self._batch(shape, version, table_of(records, shape.layout, shape.route.name))

    def _batch(self, shape: _Shape, version: int | None, table: pa.Table) -> Batch:
        _require_fields(table, shape)
        table = pruned(table, shape.route.dropped)
        if levels := self._decoding.flatten_levels:
            table = flattened(table, shape.flat, levels)
        deleted = DELETED_AT if DELETED_AT in table.column_names else None
        return Batch(shape.route.name, table, shape.key, deleted, version, shape.route.cursor)

    def _announce(self) -> None:
        """Streams with no rows come last, so that rows, where there are any, choose the types."""
        for name, shape in self._unannounced.items():
            if self._decoding.strict and not shape.layout.keys() - {EXTRACTED_AT}:
                raise DataError(f"The SCHEMA of {name!r} has no properties, and no record follows.")
            self._ready.append(self._batch(shape, None, empty_table(shape.layout)))

    def _finished(self, *, wait: bool = False) -> Iterator[Event]:
        """The events that are ready, waiting for more only when parsing has fallen behind."""
        ready, flushes = self._ready, self._flushes
        while ready:
            event = ready[0]
            if isinstance(event, Future):
                if not (wait or event.done() or len(flushes) > _PARSING_THREADS):
                    return
                while flushes and flushes[0] is event:
                    flushes.popleft()
                # A batch that fails stays first in line, so no later state can be given.
                event = event.result()
                if self._remind_after:
                    empty = replace(event, data=event.data.schema.empty_table())
                    self._reminder = (time.monotonic() + self._remind_after, empty)
                    self._remind_after = None
            ready.popleft()
            yield event


def _stream(message: Message) -> str:
    if not isinstance(message.stream, str):
        raise DataError(f"A {str(message.type).upper()} message names no stream.")
    return message.stream


def _version(message: Message) -> int | None:
    version: Any = message.version
    if version is None or (type(version) is int and abs(version) < 2**63):
        return version
    raise DataError(f"A version of {message.stream!r} is not a 64-bit integer.")


def _decoded(text: msgspec.Raw, what: str) -> Any:
    try:
        return decode(text)
    except ValueError, ArithmeticError, RecursionError:
        raise DataError(f"{what} is not valid JSON in UTF-8, or is nested too deeply.") from None


def _with_time_extracted(message: Message) -> Record:
    record: Record = message.record
    if isinstance(record, dict):
        return {EXTRACTED_AT: decode(message.time_extracted), **record}
    fields = bytes(message.record)[1:].lstrip()
    comma = b"" if fields == b"}" else b","
    return b'{"%s":%b%b%b' % (EXTRACTED_AT.encode(), message.time_extracted, comma, fields)


def _require_fields(table: pa.Table, shape: _Shape) -> None:
    if shape.required and DELETED_AT in table.column_names:
        table = table.filter(table[DELETED_AT].is_null())
    for name in shape.required:
        if table[name].null_count:
            raise DataError(
                f"A record of {shape.route.name!r} lacks {name!r}, which its SCHEMA requires. "
                "To load it all the same, set validate_records to false."
            )
