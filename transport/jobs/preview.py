"""What a job would do, found without changing anything."""

from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from transport.contract import Batch, Event
from transport.engine.batches import gathered
from transport.engine.rules import Rules
from transport.engine.scan import require_columns
from transport.errors import SettingsError
from transport.jobs.run import Run
from transport.jobs.standing import Standing
from transport.listing import aligned
from transport.markup import html_text, printable

SAMPLE_ROWS = 5


@dataclass(frozen=True)
class PlannedTable:
    stream: str
    target: str
    action: str
    """What would be done, in words."""
    sample: pa.Table
    """The first new rows, after every plugin."""


@dataclass(frozen=True, repr=False)
class Preview:
    source: str
    tables: list[PlannedTable]
    notes: list[str]

    def __repr__(self) -> str:
        lines = [f"Dry run from {self.source}. Nothing was changed."]
        for table in self.tables:
            lines.append(f"  {table.stream} -> {table.target}: {table.action}")
            lines += [f"    {line}" for line in aligned([table.sample])]
        return "\n".join(map(printable, lines + [f"  {note}" for note in self.notes]))

    def _repr_html_(self) -> str:
        return "<pre>" + "\n".join(map(html_text, repr(self).split("\n"))) + "</pre>"


def preview(run: Run) -> Preview:
    tables = []
    for lanes in run.reads:
        for lane in lanes:
            with closing(run.read([lane])) as read:
                events = gathered(lane.events(read))
            for standing in lane.standings:
                tables += _planned(standing, events)
    notes = [note for note in run.reading.notes if "limit was reached" not in note]
    return Preview(str(run.reading.endpoint), tables, notes)


def _planned(standing: Standing, events: list[Event]) -> list[PlannedTable]:
    planned = []
    for batch in standing.on_events(events):
        if isinstance(batch, Batch):
            rules = standing.rules_for(batch)
            rules.check(standing.target.endpoint.provider)
            action = _action(standing, batch, rules)
            planned.append(
                PlannedTable(batch.stream, str(standing.target.endpoint), action, batch.data)
            )
    return planned


def _action(standing: Standing, batch: Batch, rules: Rules) -> str:
    ledger, table, names = standing.ledger, rules.stream, batch.data.column_names
    stored = ledger.sink.describe(table)
    refuses = stored is not None and rules.refuse
    if refuses and (refuses == "existing" or ledger.sink.has_rows(table)):
        raise SettingsError(f"{table!r} already exists with rows. Give if_exists= or key=.")
    folded = {name.casefold() for name in stored.names} if stored else set()
    if names:
        require_columns([k for k in rules.key if k.casefold() not in folded], names, "The data")
    verb = {"append": "append to", "replace": "replace", "upsert": "upsert into"}[rules.mode]
    parts = [f"create, and {verb} {table!r}" if stored is None else f"{verb} {table!r}"]
    if rules.mode == "upsert":
        parts[0] += f" on {', '.join(rules.key)}"
    if stored and (added := [name for name in names if name.casefold() not in folded]):
        parts.append(f"new columns {', '.join(added)}")
    if rules.delete_missing:
        parts.append("delete rows that the source lacks")
    if cursor := standing.target.job.cursor_of(batch.stream):
        start = "its bookmark" if batch.stream in standing.places.bookmarks else "the start"
        parts.append(f"follow {cursor!r} from {start}")
    elif standing.places.source_state:
        parts.append("resume from the source's state")
    if steps := standing.started(batch.stream):
        parts.append(f"plugins {', '.join(step.name for step, _ in steps)}")
    return "; ".join(parts)
