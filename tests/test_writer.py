from decimal import Decimal

import pandas as pd
import polars
import pyarrow as pa
import pytest

import transport
from transport import DataError, SettingsError

ROWS = [{"id": 2**53 + 1, "name": "a"}, {"id": None, "name": "b"}]


@pytest.fixture
def table(tmp_path):
    return {"provider": "sqlite", "database": tmp_path / "t.db", "table": "t"}


def rows(settings):
    return transport.get.reader(**settings).arrow().to_pylist()


@pytest.mark.parametrize(
    "make",
    [
        lambda: ROWS,
        lambda: iter(ROWS),
        lambda: {"id": [2**53 + 1, None], "name": ["a", "b"]},
        lambda: pa.Table.from_pylist(ROWS),
        lambda: polars.DataFrame(ROWS),
        lambda: (pd.DataFrame([row]) for row in ROWS),
    ],
)
def test_every_kind_of_data(table, make):
    report = transport.get.writer(**table).write(make())
    assert (report.rows_read, report.rows_written, report.tables) == (2, 2, {"t": 2})
    assert rows(table) == ROWS


def test_one_dict_is_one_row(table):
    transport.get.writer(**table).write(ROWS[0])
    assert rows(table) == ROWS[:1]


def test_a_misspelt_column_alters_nothing(table):
    writer = transport.get.writer(**table)
    writer.write(ROWS)
    with pytest.raises(DataError, match="Did you mean 'name'.*schema_changes='add'"):
        writer.write({"id": 3, "nmae": "c"})
    writer.write({"ID": 3})
    assert rows(table) == [*ROWS, {"id": 3, "name": None}]


def test_types_widen_only_as_allowed_and_stored_values_stay(table):
    writer = transport.get.writer(**table)
    writer.write(ROWS)
    with pytest.raises(DataError, match="row 1.*schema_changes='add'"):
        writer.write({"id": 2.75})
    assert "Changed column 'id'" in writer.write({"id": 2.75}, schema_changes="add").notes[0]
    assert [row["id"] for row in rows(table)] == [2**53 + 1, None, Decimal("2.75")]
    with pytest.raises(DataError, match="schema_changes='text'"):
        writer.write({"id": "007"}, schema_changes="add")
    writer.write({"id": "007"}, schema_changes="text")
    assert rows(table)[-1]["id"] == "007"


def test_a_file_that_exists_needs_a_choice_once(tmp_path):
    path = tmp_path / "t.csv"
    transport.get.writer(path).write(ROWS)
    writer = transport.get.writer(path)
    with pytest.raises(SettingsError, match="t.csv. Give if_exists"):
        writer.write(ROWS)
    writer.write(ROWS[:1], if_exists="replace")
    writer.write(ROWS[1:])
    assert rows({"path": path}) == ROWS


def test_a_failure_caught_inside_a_transaction_still_commits_nothing(table):
    writer = transport.get.writer(**table)
    writer.write(ROWS)
    with pytest.raises(transport.StoreError, match="none was committed"), writer.transaction():  # noqa: PT012
        writer.write(ROWS)
        with pytest.raises(DataError):
            writer.write({"id": "x"})
    writer.write(ROWS[:1])
    assert rows(table) == [*ROWS, ROWS[0]]


def test_what_cannot_be_done_is_refused_before_any_row_is_read(table):
    def frames():
        pytest.fail("a row was read")
        yield

    with pytest.raises(SettingsError, match="needs key="):
        transport.get.writer(**table).write(frames(), if_exists="upsert")


def test_a_name_with_outer_spaces_can_be_appended_to_its_own_csv(tmp_path):
    writer = transport.get.writer(tmp_path / "t.csv")
    writer.write({"Weight ": 1})
    writer.write({"Weight ": 2})
    assert transport.get.reader(tmp_path / "t.csv").read().iloc[:, 0].tolist() == [1, 2]
