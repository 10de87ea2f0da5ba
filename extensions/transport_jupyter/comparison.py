"""Shows what plugins did: the rows side by side, and each step's changes and checks."""

import re
import traceback
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from transport import TransportError
from transport.markup import counted
from transport.redaction import scrub
from transport_jupyter import rendering
from transport_jupyter.rendering import COLUMNS_SHOWN, badge, cell, header_cell, span

if TYPE_CHECKING:
    import pandas as pd

    from transport.plugins.changes import Changes
    from transport.plugins.checks import PluginCheck

type _Pair = tuple[int | None, int | None]

_MARKS = {"pass": ("good", "✓"), "warn": ("warn", "!"), "fail": ("bad", "✕")}
_CHANGES_LISTED = 12
_SHORTEST_PIECE_HIDDEN = 3
_EXCEPTION = re.compile(r"failed: \w+: ")
_LEGEND = badge("warn", "changed") + badge("good", "added") + badge("bad", "dropped")


def side_by_side(
    before: pd.DataFrame, after: pd.DataFrame | None, rows: int, changes: Changes | None
) -> str:
    """Each row before, level with the row that it became."""
    from transport.plugins.changes import compare

    if after is None:
        return _side("Before", before, [(row, "", set()) for row in range(len(before))[:rows]], {})
    changes = changes or compare(before, after)
    left, right = [], []
    for old, new in _pairs(changes, rows):
        changed = (
            set()
            if new is None
            else set(changes.cells.columns[changes.cells.iloc[new].to_numpy(bool)])
        )
        left.append((old, "tp-dropped" if new is None else "", changed))
        right.append((new, "tp-added" if old is None else "", changed))
    sides = _side("Before", before, left, dict.fromkeys(changes.dropped, "tp-dropped"), changes)
    sides += _side("After", after, right, dict.fromkeys(changes.added, "tp-added"), changes)
    return f'<div class="tp-sides">{sides}</div><div class="tp-legend">{_LEGEND}</div>'


def _pairs(changes: Changes, rows: int) -> list[_Pair]:
    """The first rows. Half make way for later ones if none differs, or if all were dropped."""
    edited = changes.cells.any(axis=1).tolist()
    survivors = set(changes.origins)
    pairs: list[_Pair] = [(old, new) for new, old in enumerate(changes.origins)]
    pairs += [(old, None) for old in range(changes.rows_before) if old not in survivors]
    pairs.sort(key=lambda pair: changes.rows_before if pair[0] is None else pair[0])

    def differs(pair: _Pair) -> bool:
        old, new = pair
        return old is None or new is None or edited[new]

    def is_kept(pair: _Pair) -> bool:
        return pair[1] is not None

    for wanted in (differs, is_kept):
        if not any(map(wanted, pairs[:rows])):
            later = list(filter(wanted, pairs))[: rows // 2]
            return pairs[: rows - len(later)] + later
    return pairs[:rows]


def _side(
    label: str,
    frame: pd.DataFrame,
    rows: Sequence[tuple[int | None, str, set[str]]],
    column_kinds: Mapping[str, str],
    changes: Changes | None = None,
) -> str:
    dtypes = list(frame.dtypes.items())[:COLUMNS_SHOWN]
    retyped = changes.retyped if changes else {}
    header = ["<th></th>"] + [
        header_cell(name, dtype, column_kinds.get(str(name), ""), "tp-changed" * (name in retyped))
        for name, dtype in dtypes
    ]
    lines = []
    for row, kind, changed in rows:
        if row is None:
            lines.append(f'<tr class="tp-absent"><td colspan="{len(header)}">&nbsp;</td></tr>')
            continue
        cells = "".join(
            cell(
                frame.iat[row, at],
                "tp-changed" if name in changed else column_kinds.get(str(name), ""),
            )
            for at, (name, _) in enumerate(dtypes)
        )
        lines.append(f'<tr class="{kind}"><td class="tp-position">{row}</td>{cells}</tr>')
    size = f"{counted(len(frame), 'row')}, {counted(frame.shape[1], 'column')}"
    return rendering.table(label, size, header, lines)


def findings(steps: Sequence[PluginCheck], error: TransportError | None) -> str:
    """Each step's time, changes and checks. It quotes no row, so a widget may hold it."""
    parts = [_finding(step) for step in steps]
    if error is not None and not (steps and steps[-1].error):
        parts.append(rendering.problem(str(error)))
    return "".join(parts)


def _finding(step: PluginCheck) -> str:
    took = "" if step.error else span("tp-aside", rendering.duration(step.seconds))
    title = f"{span('tp-name', step.name)}{span('tp-subtitle', step.about)}{took}"
    if step.error or step.changes is None:
        body = rendering.problem(_without_values(str(step.error), step.before), _call_stack(step))
    else:
        lines = step.changes.lines()
        changed = "".join(f"<div>{span('', line)}</div>" for line in lines[:_CHANGES_LISTED])
        changed += rendering.more(len(lines) - _CHANGES_LISTED, "change")
        checks = "".join(
            f"<div>{badge(*_MARKS[check.outcome], check.outcome)}{span('', check.name)}"
            f"{span('tp-muted', _without_values(check.detail, step.before))}</div>"
            for check in step.checks
        )
        body = (
            f'<div class="tp-sides"><div class="tp-changes">{changed}</div>'
            f'<div class="tp-checks">{checks}</div></div>'
        )
    return f'<div class="tp-finding"><div class="tp-heading">{title}</div>{body}</div>'


def hidden_traceback(step: PluginCheck) -> str:
    """The plugin's whole traceback, if `findings` had to leave some of it out."""
    message = str(step.error)
    is_cut = _without_values(message, step.before) != message
    return rendering.problem("The error in full", step.traceback) if is_cut else ""


def _call_stack(step: PluginCheck) -> str:
    cause = step.error and step.error.__cause__
    return scrub("".join(traceback.format_tb(cause.__traceback__))) if cause else ""


def _without_values(text: str, frame: pd.DataFrame) -> str:
    """A plugin's own exception may quote the value that it tripped over, or a piece of it."""
    foreign = _EXCEPTION.search(text)
    if not foreign:
        return text
    values = "\n".join({str(value) for _, column in frame.items() for value in column}).casefold()
    names = set(map(str, frame.columns))

    @cache
    def shown(word: str) -> str:
        folded = word.casefold()
        is_short = len(word) < _SHORTEST_PIECE_HIDDEN
        found = re.search(rf"\b{re.escape(folded)}\b", values) if is_short else folded in values
        return "…" if found and word not in names else word

    return text[: foreign.end()] + re.sub(r"\w+", lambda w: shown(w[0]), text[foreign.end() :])
