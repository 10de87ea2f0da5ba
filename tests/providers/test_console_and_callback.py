import json

import pandas as pd
import pytest

import transport


def test_the_console_aligns_columns_and_spells_out_control_characters(capsys):
    transport.get.writer(provider="console").write({"id": [1, None], "note": ["\x1b[2J", "ok"]})
    assert capsys.readouterr().out == "id  note\n--  -------\n1   \\x1b[2J\n    ok\n"


def test_the_console_prints_exact_json(capsys):
    transport.get.writer(provider="console", format="jsonl").write([{"id": 2**53 + 1}])
    assert json.loads(capsys.readouterr().out) == {"id": 2**53 + 1}


def test_a_callback_gets_the_frame_only_at_the_commit():
    got, frame = [], pd.DataFrame({"id": [1, 2], "ward": pd.Categorical(["A", "B"])})
    writer = transport.get.writer(callback=got.append)
    with pytest.raises(KeyError), writer.transaction():  # noqa: PT012
        writer.write(frame)
        raise KeyError
    assert got == []
    writer.write(frame)
    pd.testing.assert_frame_equal(got.pop(), frame)


def test_a_failing_callback_fails_the_write():
    with pytest.raises(transport.TransportError, match="ZeroDivisionError"):
        transport.get.writer(callback=lambda _: 1 / 0).write([{"id": 1}])
