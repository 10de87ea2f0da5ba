"""The bench's widget."""

from typing import TYPE_CHECKING

import ipywidgets as ipw

from transport_jupyter import rendering
from transport_jupyter.widgets.parts import Events, classed, column, html, row, style_sheets
from transport_jupyter.widgets.plugin_editor import PluginEditor

if TYPE_CHECKING:
    from transport_jupyter.bench import Bench


class BenchBox(ipw.VBox):  # type: ignore[misc]
    def __init__(self, bench: Bench) -> None:
        self._bench, events = bench, Events()
        self._heading, self._findings, self._code = html("tp-top"), html("tp-findings"), html()
        self._editor = PluginEditor(
            bench.chain, bench.host, events, self._run, scoped=False, drafts=lambda: bench.drafts
        )
        bar = row(
            "tp-bar",
            html("tp-label", "Plugins"),
            self._editor.menu,
            html("tp-grow"),
            events.button("Reload", bench.reload, tip="Try the edited code. Nothing is stored."),
            events.button("Run", self._run, "tp-primary"),
        )
        super().__init__(
            [
                style_sheets(),
                self._heading,
                column("tp-section", bar, self._editor.steps, events.notice),
                self._findings,
                column("tp-section", self._code),
            ]
        )
        classed(self, "tp tp-card tp-bench")
        self.refresh()

    def refresh(self) -> None:
        """Catch up with a run that was made from Python."""
        self._editor.draw()
        self._draw()

    def _run(self) -> None:
        self._heading.value = rendering.heading("Plugin bench", "", "Running…")
        try:
            self._bench.run()
        finally:
            self._draw()

    def _draw(self) -> None:
        bench = self._bench
        self._heading.value = rendering.heading("Plugin bench", "", bench.summary())
        self._findings.value = bench.findings()
        self._code.value = rendering.code(bench.shown_code())
        bench.show_below(bench.side_by_side())
