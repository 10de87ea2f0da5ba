"""A Singer target as a sink."""

import array
import fcntl
import signal
import subprocess
import termios
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import IO

import pyarrow as pa

from transport.contract import Batch, Plan, Sink, State, StateDocument
from transport.errors import StoreError, TransportError
from transport.formats.singer.encoder import Encoder
from transport.formats.singer.messages import whole_lines, widen_pipe
from transport.providers.singer import SingerOptions
from transport.providers.singer.process import Run
from transport.providers.singer.program import Program
from transport.values.json_values import decode

_EARLY_EXIT_SECONDS = 0.2
_EXIT_SECONDS = 5


class TargetSink(Sink):
    """Each commit is one run of the target, which stores rows for certain only as it ends."""

    schemaless = True
    commits_midway = False

    def __init__(self, options: SingerOptions) -> None:
        self._program = Program(options, "target")
        self._plans: dict[str, Plan] = {}
        self._feed: _Feed | None = None
        self._last: _Feed | None = None

    def describe(self, stream: str) -> pa.Schema | None:
        return None

    def prepare(self, plan: Plan) -> None:
        self._plans[plan.stream] = plan

    def write(self, batch: Batch) -> None:
        self._running().rows(batch.stream, batch.data, batch.key)
        self._plans.pop(batch.stream, None)

    def checkpoint(self, state: StateDocument) -> None:
        self._running().state(state)

    def commit(self, state: State | None) -> None:
        try:
            for plan in self._plans.values():
                self._running().rows(plan.stream, plan.schema.empty_table(), plan.key)
            if self._feed:
                self._feed.finish()
        finally:
            self.close()

    def confirmed(self, state: StateDocument) -> StateDocument | None:
        return self._last.printed if self._last else None

    def close(self) -> None:
        feed, self._feed, self._plans = self._feed, None, {}
        if feed:
            feed.close()

    def _running(self) -> _Feed:
        if self._feed is None:
            self._last = None
            self._feed = self._last = _Feed(self._program)
        return self._feed


class _Feed(ExitStack):
    """One run of a target, and the last state that it has printed."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.printed: StateDocument | None = None
        self._encoder = Encoder()
        self._state_keys: set[str] = set()
        self._overtaken: StateDocument | None = None
        self._sent: StateDocument | None = None
        self._run: Run = self.enter_context(program.running())
        assert self._run.process.stdin is not None
        self._input: IO[bytes] = self._run.process.stdin
        widen_pipe(self._input.fileno())
        self._listener = threading.Thread(target=self._listen, name="transport-state", daemon=True)
        self._listener.start()
        self.callback(self._listener.join)
        self.callback(self._run.signal, signal.SIGKILL)

    def rows(self, stream: str, table: pa.Table, key: tuple[str, ...]) -> None:
        self._send([self._encoder.schema(stream, table, key)])
        self._send(self._encoder.records(stream, table))
        self._overtaken = self._sent

    def state(self, state: StateDocument) -> None:
        self._state_keys |= set(state) if isinstance(state, dict) else set()
        self._sent, self._overtaken = state, None
        self._send([self._encoder.state(state)])

    def finish(self) -> None:
        # Some targets print a state only if it is the last message.
        if self._overtaken is not None:
            self.state(self._overtaken)
        self._await_reading()
        self._input.close()
        self._listener.join()
        if self._run.process.wait():
            raise self._run.failure("failed")

    def _send(self, pieces: Iterable[bytes | memoryview]) -> None:
        try:
            self._input.writelines(pieces)
            self._input.flush()
        except BrokenPipeError:
            raise self._ended_early() from None

    def _await_reading(self) -> None:
        """A small load fits in the pipe, so no write would show that the target has gone."""
        unread = array.array("i", [1])
        while unread[0]:
            fcntl.ioctl(self._input.fileno(), termios.FIONREAD, unread)
            with suppress(subprocess.TimeoutExpired):
                self._run.process.wait(0.02 if unread[0] else _EARLY_EXIT_SECONDS)
                raise self._ended_early()

    def _ended_early(self) -> StoreError:
        with suppress(subprocess.TimeoutExpired):
            self._run.process.wait(_EXIT_SECONDS)
        return self._run.failure("stopped before the end of its input")

    def _listen(self) -> None:
        try:
            for lines in whole_lines(self._run.blocks()):
                for line in bytes(lines).split(b"\n"):
                    with suppress(ValueError, RecursionError):
                        self._hear(decode(line))
        except TransportError:
            self._run.signal(signal.SIGKILL)

    def _hear(self, printed: object) -> None:
        """Only what is shaped like a state that we sent counts: some targets log JSON here."""
        if isinstance(printed, dict) and printed.get("type") == "STATE" and "value" in printed:
            printed = printed["value"]
        if self._sent is not None and printed == self._sent:
            self.printed = self._sent
        elif isinstance(printed, dict) and printed and printed.keys() <= self._state_keys:
            self.printed = printed
