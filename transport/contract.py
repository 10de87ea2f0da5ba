"""What a provider implements: a source yields batches and checkpoints, and a sink commits them."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from transport.catalog import Catalog, Stream
from transport.errors import SettingsError, TransportWarning
from transport.options import Options
from transport.query import Query

if TYPE_CHECKING:
    import pyarrow as pa

type Mode = Literal["append", "replace", "upsert"]
type Filter = tuple[str, str, Any]
type StateDocument = dict[str, Any]

BATCH_ROWS = 100_000

# Keys of the field metadata with which a sink says more about a stored column than Arrow can.
NATIVE_TYPE = b"transport.native"
"""The store's own name for the type, shown in messages."""
MAX_LENGTH = b"transport.max_length"
"""The most characters that a text column holds."""
ANY_TYPE = b"transport.any_type"
"""The column takes values of any type, as in a CSV file, so the engine does not cast them."""


class Notes(list[str]):
    """What a call decided, in sentences for the user."""

    def add(self, note: str) -> None:
        if note not in self:
            self.append(note)

    def warn(self, note: str) -> None:
        """Record a note that the user must look at."""
        if note not in self:
            self.append(note)
            ours = (str(Path(__file__).parent),)
            warnings.warn(note, TransportWarning, skip_file_prefixes=ours)


@dataclass(frozen=True)
class Scan:
    """One stream to read.

    `columns`, `exclude`, `filters` and `limit` are hints: a source may return too much, never too
    little, and the engine applies them again. Apply `limit` only if every filter was applied.
    """

    stream: str
    query: Query | None = None
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)
    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    filters: tuple[Filter, ...] = ()
    limit: int | None = None
    cursor: str | None = None
    """The column that an incremental read follows."""
    since: Any = None
    """The cursor's bookmark. Rows at or after it are wanted, and those with a null cursor."""
    whole: bool = False
    """The caller keeps every row, so the source need not bound its memory."""
    piece: Any = field(default=None, repr=False)
    """One of a `Split`'s pieces. This is no hint: the source gives that piece's rows alone."""


@dataclass(frozen=True)
class Split:
    """A scan in pieces that other processes read. Every row is in exactly one."""

    pieces: Sequence[Any] = field(repr=False)
    options: Options
    """The settings for those processes, whose working folder may differ."""
    release: Callable[[], None] = lambda: None
    """Lets go of what keeps the pieces readable, such as a snapshot."""


@dataclass(frozen=True)
class Batch:
    """Rows of one stream. A batch with no rows announces the stream and its columns."""

    stream: str
    data: pa.Table
    key: tuple[str, ...] = ()
    """The stream's own key, where the source knows it without being asked."""
    deleted: str | None = None
    """A column that is not null in rows which the source has deleted."""
    version: int | None = None
    """The version of the stream that these rows belong to. See `Activation`."""
    cursor: str | None = None
    """The column that the source's own state follows, so that rows sent again can be recognised."""
    native: Mapping[str, str] = field(default_factory=dict)
    """The source's own types for columns that Arrow holds as text, for a sink of the same kind."""


@dataclass(frozen=True)
class Checkpoint:
    """Once the batches before it are durable, a read may resume from this state."""

    state: StateDocument


@dataclass(frozen=True)
class Activation:
    """If the read ends well, rows of the stream's other versions are obsolete."""

    stream: str
    version: int


type Event = Batch | Checkpoint | Activation


class Source(ABC):
    """Reads a store. The constructor takes the provider's options and does no I/O."""

    drifts = False
    """Whether a later batch of a stream may have other columns or types than the first."""
    endless = False
    """A read may never end, so a streaming caller must not wait for its end."""

    @abstractmethod
    def names(self) -> list[str]:
        """The names of the streams, found as cheaply as possible."""

    @abstractmethod
    def describe(self, stream: str) -> Stream:
        """One stream's columns, key and possible cursors."""

    def canonical(self, stream: str) -> str:
        """The name in `names()` of a stream that the user called by another."""
        return stream

    def discover(self) -> Catalog:
        return Catalog(self.describe(name) for name in self.names())

    def default_stream(self) -> str:
        """The stream to read when the caller names none."""
        names = self.names()
        if len(names) != 1:
            listed = ", ".join(names[:20]) or "there are none"
            raise SettingsError(f"Say which table to read with table= ({listed}).")
        return names[0]

    @abstractmethod
    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        """Yield at least one batch for each scan, under the scan's stream name.

        The generator may be advanced from another thread, and closed before its end.
        """

    def split(
        self, scan: Scan, count: int | None, column: str | None, notes: Notes
    ) -> Split | None:
        """About `count` pieces, by ranges of `column` if given. None if it cannot be done."""
        return None

    def cancel(self) -> None:
        """Called from another thread, to make a `read` that is waiting give up."""

    def acknowledge(self) -> None:
        """The rows read so far are safely stored, so a queue may let go of them."""

    def close(self) -> None:
        """Release connections. The source may be used again afterwards."""


@dataclass(frozen=True)
class Plan:
    """How a stream is to be stored. Each batch has some of `schema`'s columns, in its types."""

    stream: str
    mode: Mode
    schema: pa.Schema
    create: bool = False
    """Make the table anew from `schema`, in place of any that exists."""
    clear: bool = False
    """Keep the table and remove its rows, before any change to its columns."""
    added: tuple[str, ...] = ()
    retyped: tuple[str, ...] = ()
    """Columns whose stored values are to be converted to their type in `schema`."""
    key: tuple[str, ...] = ()
    delete_missing: bool = False
    """At the commit, remove rows whose key was not written under this plan."""


@dataclass(frozen=True)
class State:
    """A job's bookmark, to be saved with its rows."""

    job: str
    document: StateDocument


class Stager(ABC):
    """Stores a partition where no reader sees it. Each attempt unpickles a copy of its own."""

    @abstractmethod
    def storable(self, column: pa.Field) -> pa.Field:
        """As the sink's."""

    @abstractmethod
    def write(self, plan: Plan, data: pa.Table) -> None:
        """Add rows. The plan's schema is the same in every call."""

    @abstractmethod
    def finish(self) -> Any:
        """Make the rows durable, and say where they are, for `Sink.adopt`."""

    @abstractmethod
    def discard(self) -> None:
        """Remove the rows, finished or not. The sink may already have cleared up."""

    @abstractmethod
    def close(self) -> None:
        """Release connections. The sink removes whatever it has not adopted."""


class Sink(ABC):
    """Writes a store. The constructor takes the provider's options and does no I/O.

    Nothing staged is visible before `commit`. `describe` and `has_rows` see what is staged.
    """

    schemaless = False
    """Rows need not share columns or types, so `prepare` is called once for each write."""
    replace_keeps_table = False
    """A replace with the same columns clears the table, so its indexes and grants stay."""
    keeps_dictionaries = False
    """Dictionary columns (pandas categoricals) are stored as such. Otherwise they are decoded."""
    commits_midway = True
    """More may be written after a commit, so a long load may commit as it goes."""
    stores_state = False
    """`commit` saves the state together with the rows, and `state` gives it back."""

    def default_stream(self) -> str | None:
        """The one stream that this sink's settings point at, such as a single file."""
        return None

    def unnamed_stream(self) -> str | None:
        """Where `write()` puts rows that name no table, if the sink also holds named streams."""
        return None

    def expect_partitions(self) -> None:
        """The next write comes in partitions, so a path that is yet to be made may be a folder."""

    @abstractmethod
    def describe(self, stream: str) -> pa.Schema | None:
        """The stored columns, or None if the stream does not exist."""

    def has_rows(self, stream: str) -> bool:
        return self.describe(stream) is not None

    def storable(self, column: pa.Field) -> pa.Field:
        """The type in which a new column is stored. The engine casts to it, exactly."""
        return column

    @abstractmethod
    def prepare(self, plan: Plan) -> None:
        """Create or alter a stream. Called again, with only the changes, when its schema drifts."""

    @abstractmethod
    def write(self, batch: Batch) -> None:
        """Stage rows. In an upsert no key is null or repeats in a batch, and later batches win."""

    def stager(self, stream: str, mode: Mode) -> Stager | None:
        """A way for other processes to stage a stream's rows, if there is one."""
        return None

    def adopt(self, stream: str, staged: Sequence[Any]) -> None:
        """After `prepare`, stage what stagers have finished, as if written in this order."""
        raise NotImplementedError

    def delete(self, stream: str, keys: pa.Table) -> None:
        """Stage the removal of the rows with these keys, in order with the writes."""
        raise SettingsError("This target cannot delete rows. Write to a database.")

    def retain(self, stream: str, column: str, value: int) -> None:
        """Stage the removal of every row whose column is null or not this value."""
        raise SettingsError("This target cannot remove obsolete rows. Write to a database.")

    def execute(self, query: Query) -> int:
        """Stage a statement, and give the number of rows that it changed."""
        raise SettingsError("execute() needs a SQL provider.")

    @abstractmethod
    def commit(self, state: State | None) -> None:
        """Return once everything staged is durable. More may be written afterwards."""

    def checkpoint(self, state: StateDocument) -> None:
        """The source's own state, in order with the writes."""

    def confirmed(self, state: StateDocument) -> StateDocument | None:
        """After a commit or a failure, how much of the source's state the store vouches for.

        None leaves the bookmark alone.
        """
        return state

    def state(self, job: str) -> StateDocument | None:
        """The state last committed for a job, if `stores_state`."""
        return None

    @abstractmethod
    def close(self) -> None:
        """Discard what is uncommitted and hold no lock. The sink may be used again afterwards."""


@dataclass(frozen=True)
class Provider:
    """What a `transport.providers` entry point names. Its module must not import the driver."""

    name: str
    about: str
    options: type[Options]
    source: str | None = None
    """The `Source`, as `module:Class`, imported when a reader is made."""
    sink: str | None = None
    """The `Sink`, as `module:Class`, imported when a writer is made."""
    modes: tuple[Mode, ...] = ()
    default_mode: Mode | None = "append"
    """None means that the user must choose, for a stream that already exists."""
    atomic: Literal["transaction", "stream", "batch", "no"] = "no"
    """The most that a failed commit leaves all-or-nothing."""
    deletes: bool = False
    """Whether the sink has `delete`, `retain` and `Plan.delete_missing`."""
    resumes: bool = False
    """A read gives what is new since the last one, as a tap or a queue does, so a job appends."""
    runs_sql: bool = False
    read_only: bool = True
    """Whether it is enforced that a reader cannot change data."""
    drivers: Mapping[str, str] = field(default_factory=dict)
    """Modules that must be importable, each with the package that holds it."""
    tested: Literal["real", "stand-in", "no"] = "no"
    """What the tests run this provider against."""
