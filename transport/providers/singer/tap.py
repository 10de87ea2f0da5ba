"""Runs a tap: discover, select, read."""

import subprocess
import tempfile
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from transport.catalog import Column, Stream
from transport.contract import Batch, Checkpoint, Event, Notes, Scan, Source, StateDocument
from transport.errors import StoreError
from transport.providers.singer import SingerOptions
from transport.values.json_values import decode, encode
from transport.values.objects import table_from_records


class TapSource(Source):
    drifts = True

    def __init__(self, options: SingerOptions) -> None:
        self._options = options

    def _run(self, *flags: str, **files: Any) -> bytes:
        tap = self._options.tap
        command = [tap, *flags] if isinstance(tap, str) else [*tap, *flags]
        with tempfile.TemporaryDirectory() as folder:
            for name, content in {"config": self._options.config, **files}.items():
                if content is not None:
                    Path(folder, name).write_bytes(encode(content))
                    command += [f"--{name}", str(Path(folder, name))]
            done = subprocess.run(command, capture_output=True, check=False)
        if done.returncode:
            raise StoreError(f"The tap failed: {done.stderr.decode(errors='replace')[-2000:]}")
        return done.stdout

    def _entries(self) -> dict[str, Any]:
        return {entry["stream"]: entry for entry in decode(self._run("--discover"))["streams"]}

    def names(self) -> list[str]:
        return list(self._entries())

    def describe(self, stream: str) -> Stream:
        entry = self._entries()[stream]
        columns = [Column(n, str(s.get("type"))) for n, s in entry["schema"]["properties"].items()]
        return Stream(stream, tuple(columns), tuple(entry.get("key_properties") or ()))

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        entries = self._entries()
        records: dict[str, list[Any]] = {scan.stream: [] for scan in scans}
        for name, entry in entries.items():
            entry["metadata"] = [{"breadcrumb": [], "metadata": {"selected": name in records}}]
        for line in self._run(
            catalog={"streams": list(entries.values())}, state=state
        ).splitlines():
            message = decode(line)
            if message["type"] == "RECORD":
                records[message["stream"]].append(message["record"])
            elif message["type"] == "STATE":
                state = message["value"] or state
        for name, rows in records.items():
            yield Batch(
                name, table_from_records(rows), tuple(entries[name].get("key_properties") or ())
            )
        if state:
            yield Checkpoint(state)
