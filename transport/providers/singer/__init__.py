"""Singer taps and targets."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, model_validator

from transport.contract import Provider
from transport.options import Options
from transport.providers.singer.properties import Method, Properties

type Command = str | Path | Annotated[list[str | Path], Field(min_length=1)]


class Replication(Options):
    method: Method | None = None
    key: str | None = None


class Table(Options):
    schema_name: str | None = None
    table_name: str


class SingerOptions(Properties):
    tap: Command | None = None
    """The tap to read: a registered name, a program, or a command line as a list."""
    target: Command | None = None
    """The target to write: a registered name, a program, or a command line as a list."""
    config: dict[str, Any] | Path = Field(default_factory=dict)
    """The connector's own settings, or the JSON or YAML file that holds them."""
    catalog: dict[str, Any] | Path | None = None
    """A catalog, or its file, in place of discovery. What it selects is read."""
    initial_state: dict[str, Any] | Path | None = None
    """A state document, or its file, to start from while no bookmark is saved."""
    tables: dict[str, Table] = Field(default_factory=dict)
    """The only streams to offer, each under a name of yours, by `schema_name` and `table_name`."""
    replication_method: Method | None = None
    """`FULL_TABLE`, `INCREMENTAL` or `LOG_BASED`, for every stream that is read."""
    replication_key: str | None = None
    """The field that incremental replication follows, for every stream that is read."""
    replication: dict[str, Replication] = Field(default_factory=dict)
    """A `method` and a `key` for each named stream."""
    flatten: NonNegativeInt | None = None
    """How many levels of objects become columns named `parent__child`."""
    refresh: bool = False
    """Discover again, in place of using the catalog that this reader has kept."""
    run_values: dict[str, Any] = Field(default_factory=dict)
    """Values for the placeholders in `tap_config_extras`, such as `tap_id` and `tables`."""

    @model_validator(mode="after")
    def _names_a_connector(self) -> Self:
        if not (self.tap or self.target):
            raise ValueError("give tap= to read, or target= to write")
        return self

    def location(self) -> str:
        command = self.tap or self.target
        return str(command[0] if isinstance(command, list) else command)


SINGER = Provider(
    "singer",
    "Any Singer tap or target",
    SingerOptions,
    source="transport.providers.singer.tap:TapSource",
    sink="transport.providers.singer.target:TargetSink",
    modes=("append", "upsert"),
    resumes=True,
    read_only=False,
    tested="real",
)
