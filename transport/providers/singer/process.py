"""One run of a connector: its process group, its private files and its log."""

import logging
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

from transport.errors import NotFoundError, StoreError
from transport.formats.singer.messages import blocks_of, log, widen_pipe
from transport.redaction import scrub
from transport.values.json_values import encode

_GRACE_SECONDS = 2
_LONGEST_LOG_LINE = 1 << 16
_SHOWN_OF_A_LINE = 500
_TELLING = re.compile(
    rb"CRITICAL|FATAL|ERROR|(?:Error|Exception|error|fatal|Exit)\w*(?::|$)|level=(?:error|critical)"
)
# Outlives this process, so that even a killed kernel leaves no connector and no config behind.
_WATCHDOG = 'read -r group; read -r done; [ -z "$group" ] || kill -9 "-$group"; rm -rf "$0"'


class Log:
    """Drains a connector's stderr, and keeps the lines that would explain a failure."""

    def __init__(self, name: str, stderr: IO[bytes]) -> None:
        self._name, self._stderr = name, stderr
        self._first: list[bytes] = []
        self._latest: deque[bytes] = deque(maxlen=5)
        self._tail: deque[bytes] = deque(maxlen=6)
        self._thread = threading.Thread(target=self._drain, name="transport-log", daemon=True)
        self._thread.start()

    def _drain(self) -> None:
        with self._stderr as stderr:
            while line := stderr.readline(_LONGEST_LOG_LINE):
                line = line.rstrip()
                if log.isEnabledFor(logging.INFO):
                    log.info("%s: %s", self._name, line.decode(errors="replace"))
                if not line or b"METRIC: " in line:
                    continue
                self._tail.append(line)
                is_source_code = line.startswith(b"  ")
                if not is_source_code and _TELLING.search(line, 0, _SHOWN_OF_A_LINE):
                    (self._first if len(self._first) < 3 else self._latest).append(line)

    def lines(self) -> list[str]:
        """The first and last lines that tell of an error, and then the end of the log."""
        self._thread.join(_GRACE_SECONDS)
        kept = dict.fromkeys([*self._first, *self._latest.copy(), *self._tail.copy()])
        return [scrub(line.decode(errors="replace"))[:_SHOWN_OF_A_LINE] for line in kept]


@contextmanager
def private_folder() -> Iterator[tuple[Path, IO[bytes]]]:
    """A folder for one run, and the pipe on which to name the process group that uses it."""
    with (
        tempfile.TemporaryDirectory(prefix="transport-singer-") as folder,
        subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as watchdog,
    ):
        assert watchdog.stdin is not None
        try:
            yield Path(folder), watchdog.stdin
        finally:
            watchdog.kill()


class Run(ExitStack):
    """Make the files, `start`, and read. Leaving the block ends the whole process group."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.cancelled = False

    def __enter__(self) -> Self:
        self.folder, self._watchdog = self.enter_context(private_folder())
        return self

    def file(self, name: str, document: Any) -> str:
        path = self.folder / f"{name}.json"
        path.touch(0o600)
        path.write_bytes(encode(document))
        return str(path)

    def start(
        self,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        *,
        takes_input: bool = False,
        one_output: bool = False,
    ) -> None:
        try:
            process = self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if takes_input else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if one_output else subprocess.PIPE,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise NotFoundError(
                f"Could not start {command[0]!r}: {error.strerror}. Give a program, a command "
                "line as a list, or a name from: transport connector-add NAME REQUIREMENT"
            ) from None
        self.callback(self._end)
        self._watchdog.write(b"%d\n" % process.pid)
        self._log = Log(self.name, process.stderr) if process.stderr else None
        assert process.stdout is not None
        self.output = process.stdout
        widen_pipe(self.output.fileno())

    def blocks(self, seconds: float | None = None) -> Iterator[bytes]:
        """Stdout, with an empty block at each pause. It ends only once the program has."""
        deadline = None if seconds is None else time.monotonic() + seconds
        ended_at = None

        def keep_waiting() -> bool:
            # A child that the program left behind may hold the pipe open for ever.
            nonlocal ended_at
            if self.process.poll() is not None:
                ended_at = ended_at or time.monotonic()
            return ended_at is None or time.monotonic() - ended_at < _GRACE_SECONDS

        for block in blocks_of(self.output.fileno(), keep_waiting):
            self._give_up_if_due(deadline)
            yield block
        while self.process.poll() is None:
            self._give_up_if_due(deadline)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.1)
        self._give_up_if_due(None)

    def checked_blocks(self, doing: str, seconds: float | None = None) -> Iterator[bytes]:
        """As `blocks`, with an error at the end if the program failed."""
        yield from self.blocks(seconds)
        if self.process.returncode:
            raise self.failure(f"failed {doing}")

    def _give_up_if_due(self, deadline: float | None) -> None:
        # An SDK tap exits 0 when it is stopped, so its exit code cannot tell.
        if self.cancelled:
            raise StoreError(f"The run of {self.name} was cancelled.")
        if deadline is not None and time.monotonic() > deadline:
            raise self.failure("did not answer in time")

    def failure(self, what: str) -> StoreError:
        code = self.process.poll()
        self.signal(signal.SIGKILL)
        how = "" if code is None else f" (signal {-code})" if code < 0 else f" (exit code {code})"
        lines = self._log.lines() if self._log else []
        said = "Its log says:\n  " + "\n  ".join(lines) if lines else "It logged nothing."
        return StoreError(f"{self.name} {what}{how}. {said}")

    def signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def _end(self) -> None:
        process = self.process
        try:
            # A target would take a gentle signal as a reason to store the rows that it holds.
            if process.stdin is None:
                self.signal(signal.SIGTERM)
                self.output.close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE_SECONDS)
        finally:
            self.signal(signal.SIGKILL)
            process.wait()
            self.output.close()
            if process.stdin:
                with suppress(BrokenPipeError):
                    process.stdin.close()
