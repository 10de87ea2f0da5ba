"""Where databases on the generic path depart from standard SQL, or from SQLAlchemy's defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Traits:
    transactional_ddl: bool = False
    read_only: bool = False
    """It has SET TRANSACTION READ ONLY."""
    keys: bool = True
    """It has primary keys that need no further clause."""
    merges: bool = True
    """Its MERGE takes a condition on matched rows. Otherwise UPDATE … FROM is used."""
    fetch_first: bool = False
    most_values: int = 2000
    add_column: str = "add column {}"
    retype: str = "alter column {} set data type {}"
    types: Mapping[str, str] = field(default_factory=dict)
    """The declared type for a kind of column, where SQLAlchemy's would change values."""
    lacks: tuple[str, ...] = ()
    """Kinds of column that are stored as text."""
    zoned: tuple[str, ...] = ()
    """Types that hold instants, though SQLAlchemy does not say so."""
    second_digits: Mapping[str, int] = field(default_factory=dict)
    """Types that keep fewer than six digits of a second."""


TRAITS = {
    "mssql": Traits(
        transactional_ddl=True,
        add_column="add {}",
        retype="alter column {} {}",
        types={
            "text": "NVARCHAR(max)",
            "bytes": "VARBINARY(max)",
            "date": "DATE",
            "time": "TIME(6)",
            "timestamp": "DATETIME2(6)",
            "timestamptz": "DATETIMEOFFSET(6)",
        },
        zoned=("datetimeoffset",),
        second_digits={"datetime": 2, "smalldatetime": 0},
    ),
    "redshift": Traits(
        transactional_ddl=True,
        read_only=True,
        merges=False,
        most_values=30_000,
        retype="alter column {} type {}",
        types={"text": "VARCHAR(65535)"},
        lacks=("bytes",),
        zoned=("timestamptz",),
    ),
    "nzdbapi": Traits(
        transactional_ddl=True,
        # INSERT … VALUES takes one row.
        most_values=1,
        retype="modify column ({} {})",
        types={"text": "NVARCHAR(1000)", "timestamp": "TIMESTAMP"},
        lacks=("bytes", "timestamptz"),
    ),
    "bigquery": Traits(
        keys=False,
        most_values=10_000,
        types={"timestamp": "DATETIME", "timestamptz": "TIMESTAMP", "float": "FLOAT64"},
        zoned=("timestamp",),
    ),
    "databricks": Traits(
        keys=False,
        most_values=250,
        retype="alter column {} type {}",
        types={"timestamp": "TIMESTAMP_NTZ", "timestamptz": "TIMESTAMP", "text": "STRING"},
        lacks=("time",),
        zoned=("timestamp",),
    ),
    "oracle": Traits(
        read_only=True,
        fetch_first=True,
        most_values=1,
        add_column="add ({})",
        retype="modify ({} {})",
        types={"timestamp": "TIMESTAMP(6)", "timestamptz": "TIMESTAMP(6) WITH TIME ZONE"},
        lacks=("time",),
        second_digits={"date": 0},
    ),
}
