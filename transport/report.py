"""What a write or a job did."""

from dataclasses import dataclass, field
from html import escape
from typing import Any


@dataclass(frozen=True, repr=False)
class Report:
    rows_read: int
    rows_written: int
    seconds: float
    tables: dict[str, int]
    """The rows written to each table."""
    notes: list[str]
    receipts: list[dict[str, Any]] = field(default_factory=list)
    """What plugins such as `deidentify` did, with no values."""

    def __repr__(self) -> str:
        tables = [f"  {name}: {rows:,} rows" for name, rows in self.tables.items()]
        return "\n".join([self._headline(), *tables, *(f"  {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{escape(name)}</td><td>{count:,}</td></tr>"
            for name, count in self.tables.items()
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        table = f"<table><tr><th>table</th><th>rows</th></tr>{rows}</table>"
        return f"<p>{self._headline()}</p>{table}" + (f"<ul>{notes}</ul>" if notes else "")

    def _headline(self) -> str:
        return (
            f"Read {self.rows_read:,} rows and wrote {self.rows_written:,} in {self.seconds:.2f} s"
        )
