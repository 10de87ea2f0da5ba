import io
import sys
import threading
import time

import pyarrow as pa
import pytest

from transport.contract import Batch, Checkpoint
from transport.progress import Progress

BATCH = Batch("t", pa.table({"a": range(250)}))


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for(self, text):
        deadline = time.monotonic() + 60
        while text not in self.getvalue():
            assert time.monotonic() < deadline, self.getvalue()
            time.sleep(0.01)


@pytest.fixture
def attach(monkeypatch):
    def attach(stream, quiet_seconds=0):
        monkeypatch.setattr(Progress, "quiet_seconds", quiet_seconds)
        monkeypatch.setattr(sys, "stderr", stream)
        return stream

    return attach


def test_a_silent_source_shows_rows_rate_and_time_left(attach):
    terminal = attach(Terminal())

    def events():
        yield from (BATCH, Checkpoint({}))
        terminal.wait_for(" 25% Reading: 250 of 1,000 rows")
        yield BATCH

    progress = Progress("Reading", 1000)
    assert len(list(progress.counting(events()))) == 3
    assert progress.rows == 500
    assert "rows/s" in terminal.getvalue()
    assert " left" in terminal.getvalue()
    assert terminal.getvalue().endswith("\r\x1b[K")


def test_a_block_stays_live_after_its_last_row_and_owns_the_line(attach):
    terminal = attach(Terminal())
    with Progress("Writing") as progress:
        list(progress.counting(Progress("Reading").counting([BATCH])))
        terminal.wait_for("Writing: 250 rows")
    assert "Reading" not in terminal.getvalue()
    assert terminal.getvalue().endswith("\r\x1b[K")


def test_a_short_call_shows_nothing(attach):
    terminal = attach(Terminal(), quiet_seconds=600)
    list(Progress("Reading").counting([BATCH]))
    assert terminal.getvalue() == ""


def test_a_script_gets_no_output_and_no_thread(attach):
    pipe, before = attach(io.StringIO()), set(threading.enumerate())
    for _ in Progress("Reading").counting([BATCH, BATCH]):
        assert set(threading.enumerate()) <= before
        time.sleep(0.15)
    assert pipe.getvalue() == ""


def test_a_store_that_has_every_row_but_is_not_done_is_finishing(attach):
    terminal = attach(Terminal())
    with Progress("Writing", 250) as progress:
        list(progress.counting([BATCH]))
        terminal.wait_for("\rWriting: 250 of 250 rows, finishing")
