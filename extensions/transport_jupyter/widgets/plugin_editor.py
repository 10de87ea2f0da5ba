"""Edits a list of plugins: which ones, their order and their parameters."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as ipw

from transport_jupyter import chain, rendering
from transport_jupyter.host import Host
from transport_jupyter.widgets.parts import Events, classed, column, html, row, set_menu

_LOOK_AGAIN = "look for new variables"
_SECRET_TIP = "A secret is never typed here. Run key = getpass() in a cell, then choose $key."


class PluginEditor:
    def __init__(
        self,
        entries: list[chain.Entry],
        host: Host,
        events: Events,
        changed: Callable[[], None],
        *,
        scoped: bool,
        drafts: Callable[[], dict[str, Path]] = dict,
    ) -> None:
        self._entries, self._host, self._events = entries, host, events
        self._changed, self._scoped, self._drafts = changed, scoped, drafts
        self.menu = events.on_change(classed(ipw.Dropdown(), "tp-add"), self._add)
        self.steps = column("tp-steps")

    def draw(self) -> None:
        with self._events.drawing():
            offered = [(name, name) for name in chain.plugin_names()]
            set_menu(self.menu, [("Add a plugin…", ""), *offered], "")
            old = self.steps.children
            self.steps.children = [self._step(at) for at in range(len(self._entries))]
        for step in old:
            _close(step)

    def _step(self, position: int) -> Any:
        entry, button = self._entries[position], self._events.button
        up = button("↑", partial(self._move, position, -1), "tp-icon", "Run earlier")
        down = button("↓", partial(self._move, position, 1), "tp-icon", "Run later")
        up.disabled, down.disabled = position == 0, position == len(self._entries) - 1
        title = rendering.badge("key", str(position + 1)) + rendering.span(
            "tp-name", chain.title(entry)
        )
        fields = chain.fields(entry, self._host, scoped=self._scoped, drafts=self._drafts())
        return row(
            "tp-step",
            html("tp-step-name", title),
            row("tp-parameters", *(self._input(entry, field) for field in fields)),
            up,
            down,
            button("✕", partial(self._remove, position), "tp-icon", "Remove"),
        )

    def _input(self, entry: chain.Entry, field: chain.Field) -> Any:
        def assign(text: str) -> None:
            if text == _LOOK_AGAIN:
                self.draw()
                self._events.notice.value = rendering.span("tp-muted", _SECRET_TIP)
                return
            if text == chain.GIVEN:
                entry[field.name] = given
            else:
                chain.assign(entry, field, text, self._host)
            self._changed()

        given = entry.get(field.name)
        if field.hidden:
            names = dict.fromkeys(filter(None, [field.text, *chain.secret_holders(self._host)]))
            options = [("from a variable…", ""), *((n, n) for n in [*names, _LOOK_AGAIN])]
            widget = ipw.Dropdown(options=options, value=field.text, tooltip=_SECRET_TIP)
        else:
            widget = ipw.Text(field.text, placeholder=field.placeholder, continuous_update=False)
        widget.description = field.name
        return self._events.on_change(widget, assign)

    def _add(self, name: str) -> None:
        self._entries.append({"use": name})
        self._redraw()

    def _move(self, position: int, by: int) -> None:
        self._entries.insert(position + by, self._entries.pop(position))
        self._redraw()

    def _remove(self, position: int) -> None:
        del self._entries[position]
        self._redraw()

    def _redraw(self) -> None:
        self.draw()
        self._changed()


def _close(widget: Any) -> None:
    """A widget that is only taken off the page stays in the notebook's saved state."""
    for part in [*getattr(widget, "children", ()), *filter(None, [getattr(widget, "style", None)])]:
        _close(part)
    if layout := getattr(widget, "layout", None):
        layout.close()
    widget.close()
