"""Tests that write to a store, read it back and compare."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pytest

import transport
from transport.testing.samples import SAMPLES
from transport.values.casting import cast_exact
from transport.values.json_values import python_values
from transport.values.kinds import kind
from transport.values.text import to_text


@dataclass(frozen=True)
class Store:
    """An empty table in a real store, and what the store declares that it cannot do."""

    settings: Mapping[str, Any]
    """What a reader of the table is made from."""
    writer_settings: Mapping[str, Any] | None = None
    """What a writer is made from, if that differs."""
    returns: Mapping[str, str] = field(default_factory=dict)
    """Kinds of column that come back as another kind, such as `{"duration": "text"}`."""
    refuses: tuple[str, ...] = ()
    """Kinds of column whose samples the store cannot hold, so that a write is an error."""
    keeps_empty_columns: bool = True
    """Whether a table with no rows still has columns."""
    own_columns: tuple[str, ...] = ()
    """Columns that the store adds to every row."""

    def reader(self) -> transport.Reader:
        return transport.get.reader(**self.settings)

    def writer(self) -> transport.Writer:
        return transport.get.writer(**(self.writer_settings or self.settings))

    def rows(self) -> list[dict[str, Any]]:
        """What the store holds, in the order of `id`."""
        rows = self.reader().arrow().to_pylist()
        kept = [{k: v for k, v in row.items() if k not in self.own_columns} for row in rows]
        return sorted(kept, key=lambda row: row["id"])


def _people(*ids: int, name: str = "n") -> pd.DataFrame:
    return pd.DataFrame({"id": list(ids), "name": [f"{name}{number}" for number in ids]})


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.to_dict("records")


class Conformance:
    """Subclass it as `Test…`, with a `store` fixture that gives a `Store`."""

    @pytest.mark.parametrize("name", SAMPLES)
    def test_values_come_back_unchanged(self, store: Store, name: str) -> None:
        written = pa.table({"id": range(len(SAMPLES[name])), "value": SAMPLES[name]})
        if name in store.refuses:
            with pytest.raises(transport.TransportError, match="value"):
                store.writer().write(written)
            return
        store.writer().write(written)
        value = store.reader().arrow().sort_by("id")["value"]
        returned = kind(value.type).replace("nested", "json")
        assert returned == store.returns.get(name, name)
        expected = written["value"]
        if returned == "text":
            expected = to_text(expected)
        elif name in store.returns:
            value = cast_exact(value, expected.type, name)
        assert python_values(value) == python_values(expected)

    def test_odd_column_names_are_kept(self, store: Store) -> None:
        row = {"id": 1, "select": 2, "Mixed Case": 3, 'a"b': 4, "50%": 5, "größe": 6}
        store.writer().write([row])
        assert store.rows() == [row]

    def test_append_matches_columns_by_name(self, store: Store) -> None:
        store.writer().write(_people(1))
        report = store.writer().write(_people(2, 3)[["name", "id"]], if_exists="append")
        assert report.rows_written == 2
        assert store.rows() == _records(_people(1, 2, 3))

    def test_replace_leaves_only_the_new_rows_and_columns(self, store: Store) -> None:
        store.writer().write(_people(1, 2))
        if self._attempt(
            store, "replace", lambda w: w.write([{"id": 3, "age": 40}], if_exists="replace")
        ):
            assert store.rows() == [{"id": 3, "age": 40}]

    def test_replace_with_no_rows_empties_the_table(self, store: Store) -> None:
        store.writer().write(_people(1))
        if self._attempt(store, "replace", lambda w: w.write(_people(1)[:0], if_exists="replace")):
            frame = store.reader().read()
            assert len(frame) == 0
            assert not store.keeps_empty_columns or list(frame) == ["id", "name"]

    def test_upsert_keeps_the_last_row_of_each_key(self, store: Store) -> None:
        store.writer().write(_people(1, 2), key="id")
        changes = pd.concat([_people(2, 3, name="old"), _people(2, 3, name="new")])
        if self._attempt(store, "upsert", lambda w: w.write(changes, if_exists="upsert", key="id")):
            assert [row["name"] for row in store.rows()] == ["n1", "new2", "new3"]

    def test_a_failed_write_changes_nothing(self, store: Store) -> None:
        def frames() -> Iterator[pd.DataFrame]:
            yield _people(2)
            raise RuntimeError("the source broke")

        store.writer().write(_people(1))
        writer = store.writer()
        for mode in {"append", "replace"}.intersection(writer.endpoint.provider.modes):
            with pytest.raises(transport.TransportError, match="the source broke"):
                writer.write(frames(), if_exists=mode)
            assert store.rows() == _records(_people(1))

    def test_a_transaction_commits_all_or_none(self, store: Store) -> None:
        writer = store.writer()
        with writer.transaction():
            writer.write(_people(1))
            writer.write(_people(2))
        with pytest.raises(KeyError), writer.transaction():  # noqa: PT012
            writer.write(_people(3))
            raise KeyError
        assert store.rows() == _records(_people(1, 2))

    def test_new_columns_are_added_on_request(self, store: Store) -> None:
        store.writer().write(_people(1))
        store.writer().write(_people(2).assign(age=40), if_exists="append", schema_changes="add")
        assert [row["age"] for row in store.rows()] == [None, 40]

    def test_types_may_widen_within_one_write(self, store: Store) -> None:
        frames = [
            pd.DataFrame({"id": [n], "dose": [dose]}) for n, dose in enumerate([None, 1, 2.5])
        ]
        store.writer().write(iter(frames))
        assert [row["dose"] for row in store.rows()] == [None, 1, 2.5]

    def test_columns_filters_and_limit(self, store: Store) -> None:
        store.writer().write(_people(*range(10)))
        filters = [("id", ">=", 3), ("name", "not in", ["n4"]), ("id", "<", 7)]
        frame = store.reader().read(columns=["name"], filters=filters)
        assert list(frame) == ["name"]
        assert sorted(frame["name"]) == ["n3", "n5", "n6"]
        assert len(store.reader().read(filters=filters, limit=2)) == 2
        with pytest.raises(transport.TransportError, match="nmae"):
            store.reader().read(columns=["nmae"])

    def test_chunks_hold_every_row_in_one_set_of_dtypes(self, store: Store) -> None:
        store.writer().write([{"id": n, "age": None if n < 20 else n} for n in range(25)])
        chunks = list(store.reader().chunks(rows=10))
        assert [len(chunk) for chunk in chunks] == [10, 10, 5]
        assert all(chunk.dtypes.equals(chunks[0].dtypes) for chunk in chunks)
        assert sorted(pd.concat(chunks)["id"]) == list(range(25))

    def test_discovery_names_the_columns(self, store: Store) -> None:
        store.writer().write(_people(1))
        assert {"id", "name"} <= {column["name"] for column in store.reader().meta()}
        streams = store.reader().discover()
        assert any({"id", "name"} <= {c.name for c in stream.columns} for stream in streams)

    def test_a_job_copies_in_and_out(self, store: Store, tmp_path: Path) -> None:
        first, second = tmp_path / "conformance-in.parquet", tmp_path / "conformance-out.parquet"
        transport.get.writer(first).write(_people(1, 2))
        transport.get.etl(first, store.writer_settings or store.settings).run()
        transport.get.etl(store.settings, second).run()
        copied = transport.get.reader(second).read(columns=["id", "name"])
        assert _records(copied.sort_values("id")) == _records(_people(1, 2))

    @staticmethod
    def _attempt(store: Store, mode: str, write: Callable[[transport.Writer], object]) -> bool:
        """Write in a mode. A provider that does not declare it must refuse it."""
        writer = store.writer()
        if mode in writer.endpoint.provider.modes:
            write(writer)
            return True
        with pytest.raises(transport.SettingsError, match=f"cannot {mode}"):
            write(writer)
        return False
