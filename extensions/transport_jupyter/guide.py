"""What a bare `%transport` shows."""

from collections.abc import Mapping

import click

from transport.markup import html_text, text_table
from transport_jupyter.rendering import styled

_INTRODUCTION = (
    "SOURCE and TARGET are a saved label, a path or a URL. $name passes a variable as one value. "
    "Add --help to any command."
)
_EXAMPLES = (
    ("%transport demo", "See it work, offline"),
    ("df = %transport read ehr --table visits", "Read a table into a frame"),
    ("%transport write df study.db --table visits", "Write a frame"),
    ("%transport catalog ehr", "Pick tables and columns, and take the code"),
    ("%transport plugin-test demo.adults --data df", "Try a plugin on your rows"),
    ("%%transport sql ehr --into df", "Run the cell's query, with :name bound to a variable"),
    ("%%transport run", "Run the jobs in the cell's YAML"),
    ("%%transport plugin-add demo", "Store the cell's plugins"),
    ("%config TransportMagics", "List the defaults that you can set"),
)


class Guide:
    def __init__(self, commands: Mapping[str, click.Command]) -> None:
        listed = [(name, commands[name].get_short_help_str(80)) for name in sorted(commands)]
        self._sections = {"Examples": _EXAMPLES, "Commands": tuple(listed)}

    def __repr__(self) -> str:
        parts = ["\n".join([title, *text_table(rows)]) for title, rows in self._sections.items()]
        return "\n\n".join([_INTRODUCTION, *parts])

    def _repr_html_(self) -> str:
        parts = [f'<div class="tp-muted">{html_text(_INTRODUCTION)}</div>']
        for title, rows in self._sections.items():
            lines = "".join(
                f"<code>{html_text(words)}</code><span>{html_text(about)}</span>"
                for words, about in rows
            )
            parts.append(f'<div class="tp-label">{title}</div><div class="tp-guide">{lines}</div>')
        return styled("".join(parts))
