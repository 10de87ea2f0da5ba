"""The HTML that widgets and static views share. Every name and value is escaped here."""

from collections.abc import Iterable
from functools import cache
from html import escape
from importlib import resources
from itertools import islice
from typing import TYPE_CHECKING, Any

from transport import Column, Stream
from transport.markup import counted, html_text, printable
from transport_jupyter.choices import Choices
from transport_jupyter.personal import looks_personal

if TYPE_CHECKING:
    import pandas as pd

COLUMNS_SHOWN = 60
_STREAMS_SHOWN = 50
_LINES_SHOWN = 2_000
_LONGEST_CELL = 60
_BADGES = {"key": "key", "cursor": "plain", "always sent": "plain", "unsupported": "plain"}


@cache
def style(name: str) -> str:
    sheet = resources.files("transport_jupyter").joinpath(name).read_text(encoding="utf-8")
    return f"<style>{' '.join(sheet.split())}</style>"


def styled(html: str) -> str:
    return f'{style("views.css")}<div class="tp tp-page">{html}</div>'


def span(kind: str, text: str, tip: str = "") -> str:
    title = f' title="{escape(tip)}"' if tip else ""
    return f'<span class="{kind}"{title}>{html_text(printable(text))}</span>'


def badge(tone: str, text: str, tip: str = "") -> str:
    return span(f"tp-badge tp-{tone}", text, tip)


def heading(title: str, subtitle: str, aside: str) -> str:
    parts = span("tp-title", title) + span("tp-subtitle", subtitle) + span("tp-aside", aside)
    return f'<div class="tp-heading">{parts}</div>'


def code(text: str) -> str:
    lines = text.rstrip("\n").split("\n")
    if len(lines) > _LINES_SHOWN:
        lines[_LINES_SHOWN:] = [
            f"… and {len(lines) - _LINES_SHOWN:,} more lines. Save it to a file."
        ]
    return f'<pre class="tp-code">{html_text("\n".join(lines))}</pre>'


def problem(message: str, detail: str = "") -> str:
    below = f"<pre>{html_text(detail)}</pre>" if detail else ""
    return f'<div class="tp-problem" role="alert">{html_text(message)}{below}</div>'


def caution(message: str) -> str:
    return f'<div class="tp-caution tp-warn" role="status">{html_text(printable(message))}</div>'


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def estimate(rows: int | None) -> str:
    if rows is None:
        return ""
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if rows >= size:
            return f"~{round(rows / size, 1):g}{unit} rows"
    return f"~{counted(rows, 'row')}"


def field_badges(stream: Stream, column: Column) -> str:
    badges = [badge(_BADGES[role], role) for role in stream.roles(column)]
    if looks_personal(column.name):
        badges.append(badge("warn", "personal", "The name suggests personal data."))
    return "".join(badges)


def catalog(choices: Choices) -> str:
    """The ticked streams first, each with its fields folded beneath it."""
    ordered = sorted(choices.catalog, key=lambda stream: stream.name not in choices)
    parts = []
    for stream in ordered[:_STREAMS_SHOWN]:
        ticked = stream.name in choices
        kept = set(choices.fields(stream)) if ticked else set()
        rows = "".join(
            f"<tr><td>{'✓' if column.name in kept else ''}</td><td>{span('', column.name)}</td>"
            f"<td>{span('tp-type', column.type)}</td><td>{field_badges(stream, column)}</td></tr>"
            for column in stream.columns[:COLUMNS_SHOWN]
        )
        facts = filter(None, [counted(len(stream.columns), "field"), estimate(stream.rows)])
        parts.append(
            f"<details{' open' if ticked or len(ordered) <= 3 else ''}><summary>"
            f"{span('tp-name', stream.name)}{span('tp-muted', ', '.join(facts))}"
            f"{badge('good', 'selected') if ticked else ''}</summary>"
            f'<table class="tp-table">{rows}</table>'
            f"{more(len(stream.columns) - COLUMNS_SHOWN, 'field')}</details>"
        )
    return "".join(parts) + more(len(ordered) - _STREAMS_SHOWN, "stream")


def more(number: int, noun: str) -> str:
    return (
        f'<div class="tp-muted">and {counted(number, f"more {noun}")}</div>' if number > 0 else ""
    )


def cell(value: Any, kind: str = "") -> str:
    import pandas as pd

    if pd.isna(value) is True:
        return f'<td class="tp-null {kind}">null</td>'
    is_date = isinstance(value, pd.Timestamp) and value.unit == "s" and value.tz is None
    text = printable(str(value).removesuffix(" 00:00:00") if is_date else str(value))
    text = text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"
    number = "tp-number " if pd.api.types.is_number(value) else ""
    return f'<td class="{number}{kind}">{html_text(text)}</td>'


def header_cell(name: object, dtype: object, kind: str = "", type_kind: str = "") -> str:
    return (
        f'<th class="{kind}">{span("", str(name))}{span(f"tp-type {type_kind}", str(dtype))}</th>'
    )


def table(label: str, aside: str, header: Iterable[str], rows: Iterable[str]) -> str:
    return (
        f'<div class="tp-side"><div class="tp-label">{html_text(printable(label))}'
        f'{span("tp-muted", aside)}</div><div class="tp-scroll"><table class="tp-table tp-rows">'
        f"<thead><tr>{''.join(header)}</tr></thead><tbody>{''.join(rows)}</tbody></table></div></div>"
    )


def preview(stream: str, frame: pd.DataFrame) -> str:
    shown = frame.iloc[:, :COLUMNS_SHOWN]
    header = [header_cell(name, dtype) for name, dtype in shown.dtypes.items()]
    rows = [
        f"<tr>{''.join(map(cell, islice(values, 1, None)))}</tr>"
        for values in shown.itertuples(name=None)
    ]
    size = f"{stream}, {counted(len(frame), 'row')}"
    return table("Preview", size, header, rows) + more(frame.shape[1] - COLUMNS_SHOWN, "column")
