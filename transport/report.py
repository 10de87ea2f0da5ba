"""What a write or a job did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from transport.markup import counted, html_table, html_text, printable, text_table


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
        tables = [(name, counted(rows, "row")) for name, rows in self.tables.items()]
        remarks = [*self.notes, *map(_receipt_title, self.receipts)]
        lines = [*text_table(tables, numeric=1), *(f"  {printable(line)}" for line in remarks)]
        return "\n".join([self._headline(), *lines])

    def _repr_html_(self) -> str:
        tables = [(name, f"{rows:,}") for name, rows in self.tables.items()]
        notes = "".join(f"<li>{html_text(note)}</li>" for note in self.notes)
        receipts = "".join(
            f"<details><summary>{html_text(_receipt_title(receipt))}</summary>"
            f"{_listed(receipt)}</details>"
            for receipt in self.receipts
        )
        return (
            f"<p>{self._headline()}</p>"
            + (html_table(("table", "rows written"), tables, numeric=1) if tables else "")
            + (f"<ul>{notes}</ul>" if notes else "")
            + receipts
        )

    def _headline(self) -> str:
        read = counted(self.rows_read, "row")
        return f"Read {read} and wrote {self.rows_written:,} in {self.seconds:.2f} s"


def _receipt_title(receipt: Mapping[str, Any]) -> str:
    return f"Receipt from {receipt.get('plugin')} for {receipt.get('table')}, in .receipts"


def _listed(facts: Mapping[str, Any]) -> str:
    """A list in which the innermost facts share a line."""
    if not any(isinstance(fact, Mapping) for fact in facts.values()):
        return html_text(", ".join(f"{name} {fact}" for name, fact in facts.items()))
    items = "".join(
        f"<li>{html_text(str(name))}: "
        f"{_listed(fact) if isinstance(fact, Mapping) else html_text(str(fact))}</li>"
        for name, fact in facts.items()
    )
    return f"<ul>{items}</ul>"
