"""A searchable list of checkboxes. One page of widgets is reused, however long the list is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import ipywidgets as ipw

from transport.markup import printable
from transport_jupyter.widgets.parts import Events, classed, column, html, row, show_if


@dataclass(frozen=True)
class Item:
    ticked: bool
    detail: str
    """HTML to the right of the name."""
    state: str = ""
    """`current`, `locked` or `unsupported`."""
    link: str = ""


class Checklist:
    def __init__(
        self,
        noun: str,
        size: int,
        events: Events,
        describe: Callable[[str], Item],
        tick: Callable[[list[str], bool], None],
        follow: Callable[[str], None] | None = None,
    ) -> None:
        self._noun, self._size, self._events, self._describe = noun, size, events, describe
        self._searchable: dict[str, str] = {}
        self._found: list[str] = []
        self._start = 0
        self._search = events.on_change(
            classed(ipw.Text(placeholder=f"Search {noun}"), "tp-search"), lambda _: self._filter()
        )
        self._rows = []
        for slot in range(size):
            box = events.on_change(
                ipw.Checkbox(indent=False), partial(lambda at, on: tick([self._at(at)], on), slot)
            )
            cells = [box, html("tp-detail")]
            if follow:
                opening = partial(lambda at: follow(self._at(at)), slot)
                cells.append(events.button("", opening, "tp-link tp-open", "Show the fields"))
            self._rows.append(row("tp-item", *cells))
        self._position = html("tp-muted tp-grow")
        self._back = events.button(
            "←",
            partial(self._turn, -1),
            "tp-icon",
            "Previous page",
        )
        self._forward = events.button(
            "→",
            partial(self._turn, 1),
            "tp-icon",
            "Next page",
        )
        self._pager = row("tp-pager", self._position, self._back, self._forward)
        self.widget = column(
            f"tp-list tp-{noun}",
            row(
                "tp-bar",
                self._search,
                events.button("All", lambda: tick(self._found, True), "tp-link", "Tick all found"),
                events.button(
                    "None", lambda: tick(self._found, False), "tp-link", "Untick all found"
                ),
            ),
            *self._rows,
            self._pager,
        )

    def fill(self, searchable: dict[str, str]) -> None:
        """Each name, with the text in which a search for it looks."""
        self._searchable = {name: text.casefold() for name, text in searchable.items()}
        with self._events.drawing():
            self._search.value = ""
        self._filter()

    def draw(self) -> None:
        page: Sequence[str] = self._found[self._start : self._start + self._size]
        with self._events.drawing():
            for slot, line in enumerate(self._rows):
                show_if(line, slot < len(page))
                if slot < len(page):
                    _draw_item(line, page[slot], self._describe(page[slot]))
        end, total = self._start + len(page), len(self._found)
        self._position.value = (
            f"{self._start + 1:,} to {end:,} of {total:,}" if page else f"No {self._noun} found"
        )
        self._back.disabled, self._forward.disabled = not self._start, end >= total
        show_if(self._pager, total > self._size or not page)

    def _at(self, slot: int) -> str:
        return self._found[self._start + slot]

    def _filter(self) -> None:
        words = self._search.value.casefold().split()
        found = [n for n, text in self._searchable.items() if all(word in text for word in words)]
        self._found = sorted(found, key=lambda name: not all(w in name.casefold() for w in words))
        self._start = 0
        self.draw()

    def _turn(self, pages: int) -> None:
        if 0 <= (start := self._start + pages * self._size) < len(self._found):
            self._start = start
            self.draw()


def _draw_item(line: Any, name: str, item: Item) -> None:
    box, detail, *link = line.children
    with box.hold_sync():
        box.description = box.tooltip = printable(name)
        box.value, box.disabled = item.ticked, item.state in {"locked", "unsupported"}
    detail.value = item.detail
    for button in link:
        button.description = item.link
    for state in ("current", "unsupported"):
        (line.add_class if item.state == state else line.remove_class)(f"tp-{state}")
