"""Checks a connector against the protocol, by running it."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from transport.contract import Batch, Scan
from transport.errors import DataError, TransportError
from transport.formats.singer.messages import Message, Parser, whole_lines
from transport.providers.singer import SingerOptions
from transport.providers.singer.tap import TapSource
from transport.providers.singer.target import TargetSink
from transport.values.json_values import decode

TEST_STREAM = "transport_connector_test"
_SAMPLE_RECORDS = 10_000
_SAMPLE_SECONDS = 60


@dataclass(repr=False)
class Checks:
    """Each check's name, whether it passed (None if it was not run), and what was seen."""

    results: list[tuple[str, bool | None, str]] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(passed is not False for _, passed, _ in self.results)

    @contextmanager
    def of(self, name: str) -> Iterator[list[str]]:
        """A check passes unless its block raises. The block adds what it saw to the list."""
        seen: list[str] = []
        try:
            yield seen
        except TransportError as error:
            self.results.append((name, False, str(error)))
        else:
            self.results.append((name, True, "; ".join(seen)))

    def skip(self, *names: str, because: str) -> None:
        self.results += [(name, None, because) for name in names]

    def __repr__(self) -> str:
        words = {True: "pass", False: "FAIL", None: "skip"}
        return "\n".join(f"{words[ok]}  {name:<14} {seen}" for name, ok, seen in self.results)


@dataclass
class _Sample:
    records: Counter[str] = field(default_factory=Counter)
    declared: set[str] = field(default_factory=set)
    state: Any = None
    problem: str | None = None

    def take(self, message: Message) -> None:
        kind, stream = str(message.type).upper(), str(message.stream)
        if kind == "SCHEMA":
            self.declared.add(stream)
            if not bytes(message.schema).startswith(b"{"):
                self.problem = f"The SCHEMA of {stream!r} holds no schema."
        elif kind in {"RECORD", "BATCH"}:
            self.records[stream] += 1
            if stream not in self.declared:
                self.problem = f"A record of {stream!r} came before its SCHEMA."
            record: Any = message.record
            if kind == "RECORD" and not (isinstance(record, dict) or bytes(record)[:1] == b"{"):
                self.problem = f"A RECORD of {stream!r} holds no object."
        elif kind == "STATE":
            self.state = decode(message.value) or self.state
        elif message.type is None:
            self.problem = "A message has no type."


def check_tap(options: SingerOptions) -> Checks:
    checks, source = Checks(), TapSource(options)
    with checks.of("discovery") as seen:
        if not (names := source.names()):
            raise DataError("The catalog has no streams. Check the config.")
        seen.append(f"{len(names):,} stream(s)")
    if not checks.ok:
        checks.skip("config flag", "catalog flag", "messages", "state flag", because="no catalog")
        return checks
    checks.results.insert(0, ("config flag", True, "--config"))
    catalog, sample = source.streams.select([Scan(name) for name in names]).catalog, _Sample()
    with checks.of("catalog flag") as seen:
        _run(source, catalog, None, sample)
        flags = " and ".join(source.program.catalog_flags)
        if not (sample.declared or sample.records or sample.problem):
            raise DataError(f"Given {flags}, the tap sent nothing. Set tap_catalog_argument.")
        seen.append(flags)
    if not checks.ok:
        checks.skip("messages", "state flag", because="the tap did not sync")
        return checks
    with checks.of("messages") as seen:
        if sample.problem:
            raise DataError(sample.problem)
        if unknown := [name for name in sample.records if not source.streams.knows(name)]:
            raise DataError(f"The catalog lacks {unknown[0]!r}. Set tap_stream_name_pattern.")
        seen.append(f"{sample.records.total():,} record(s) of {len(sample.declared):,} stream(s)")
    with checks.of("state flag") as seen:
        _run(source, catalog, sample.state or {"bookmarks": {}}, again := _Sample())
        seen.append("--state" if sample.state else "--state, though the tap sent no state")
        seen.append(f"{again.records.total():,} record(s) on resuming")
    return checks


def _run(source: TapSource, catalog: Any, state: Any, sample: _Sample) -> None:
    parser, deadline = Parser(), time.monotonic() + _SAMPLE_SECONDS
    with source.program.running(catalog=catalog, state=state) as run:
        try:
            for lines in whole_lines(run.checked_blocks("in a sync")):
                for message in parser.messages(lines):
                    sample.take(message)
                if sample.records.total() >= _SAMPLE_RECORDS or time.monotonic() > deadline:
                    break
        except DataError as error:
            sample.problem = str(error)
    if parser.stray_lines:
        sample.problem = f"{parser.stray_lines:,} line(s) on stdout are not messages."


def check_target(options: SingerOptions) -> Checks:
    checks, sink = Checks(), TargetSink(options)
    state = {"bookmarks": {TEST_STREAM: {"replication_key": "id", "replication_key_value": 2}}}
    with checks.of("messages") as seen:
        try:
            sink.write(Batch(TEST_STREAM, pa.table({"id": [1, 2], "name": ["a", None]}), ("id",)))
            sink.checkpoint(state)
            sink.commit(None)
        finally:
            sink.close()
        seen.append(f"took 2 records of {TEST_STREAM!r}")
    if not checks.ok:
        checks.skip("config flag", "state echo", because="the target did not load")
        return checks
    checks.results.insert(0, ("config flag", True, "--config"))
    with checks.of("state echo") as seen:
        if sink.confirmed(state) != state:
            raise DataError("The target did not print the state, so no bookmark would be saved.")
        seen.append("printed the state that it was sent")
    return checks
