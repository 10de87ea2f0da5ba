"""Shows what plugins did: the rows side by side, and each step's changes and checks."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from transport import TransportError
from transport.markup import counted
from transport_jupyter import rendering
from transport_jupyter.rendering import COLUMNS_SHOWN, badge, cell, header_cell, span

if TYPE_CHECKING:
    import pandas as pd

    from transport.plugins.changes import Changes
    from transport.plugins.checks import PluginCheck

type _Pair = tuple[int | None, int | None]

_MARKS = {"pass": ("good", "✓"), "warn": ("warn", "!"), "fail": ("bad", "✕")}
_CHANGES_LISTED = 12
_SHORTEST_VALUE_HIDDEN = 3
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
    """The first rows. If none of them differs, half make way for later ones that do."""
    edited = changes.cells.any(axis=1).tolist()
    survivors = set(changes.origins)
    pairs: list[_Pair] = [(old, new) for new, old in enumerate(changes.origins)]
    pairs += [(old, None) for old in range(changes.rows_before) if old not in survivors]
    pairs.sort(key=lambda pair: changes.rows_before if pair[0] is None else pair[0])

    def differs(pair: _Pair) -> bool:
        old, new = pair
        return old is None or new is None or edited[new]

    if any(map(differs, pairs[:rows])):
        return pairs[:rows]
    later = list(filter(differs, pairs))[: rows // 2]
    return pairs[: rows - len(later)] + later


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
        texts = (_without_values(text, step.before) for text in (str(step.error), step.traceback))
        body = rendering.problem(*texts)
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


def _without_values(text: str, frame: pd.DataFrame) -> str:
    """A plugin's own exception may quote the value that it tripped over."""
    if "Error" not in text and "failed" not in text:
        return text
    folded = text.casefold()
    values = {str(value).strip() for _, column in frame.items() for value in column}
    quoted = [v for v in values if len(v) >= _SHORTEST_VALUE_HIDDEN and v.casefold() in folded]
    for value in sorted(quoted, key=len, reverse=True):
        text = re.sub(rf"(?<!\w)(?<!line ){re.escape(value)}(?!\w)", "…", text, flags=re.IGNORECASE)
    return text
