"""A job's own settings, and those that a target has only in a job."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from transport.call_settings import Lookback, Names
from transport.options import Options, Secret


class JobSettings(Options):
    name: Annotated[str, Field(min_length=1, max_length=180)] | None = None
    """The name under which bookmarks and runs are kept. Without one, it follows the target."""
    cursor: str | dict[str, str] | None = None
    """A column that rises as rows are added or changed, or one such column for each table."""
    lookback: Lookback | None = None
    """How far before the bookmark to look for late rows: `"2 days"`, or a number."""
    key: Names = ()
    """The columns that identify a row, as they are after plugins."""
    plugins: Any = None
    """Plugins that run after the source's own and before each target's."""
    delete_missing: bool = False
    """In a full, keyed load, remove the rows that the source no longer has."""
    hard_delete: bool = True
    """Remove the rows that a tap marks as deleted. Otherwise they stay, with their mark."""
    state_key: Secret | None = None
    """A secret that seals bookmarks when plugins run, so that another machine can open them."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then read, run the plugins and stage."""
    npartitions: Annotated[int, Field(ge=1)] | None = None
    """With a scheduler, about how many pieces each table is read in."""
    split_by: str | None = None
    """With a scheduler, the column whose ranges split a SQL table. By default, its key."""

    def cursor_of(self, stream: str) -> str | None:
        return self.cursor.get(stream) if isinstance(self.cursor, Mapping) else self.cursor


class TableSettings(Options):
    table: str | None = None
    """The name in the target."""
    if_exists: Literal["append", "replace", "upsert", "fail"] | None = None
    """What to do with rows that are already there."""
    key: Names = ()
    """The columns that identify a row."""


class TargetSettings(Options):
    tables: dict[str, TableSettings] = Field(default_factory=dict)
    """`table`, `if_exists` and `key` for single tables of the source, by their name there."""
    before: Names = ()
    """SQL statements to run before the load, in its transaction."""
    after: Names = ()
    """SQL statements to run after the load, in its transaction."""
