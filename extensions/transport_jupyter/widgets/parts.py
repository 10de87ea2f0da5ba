"""Small widgets that take their look from the style sheets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import ipywidgets as ipw

from transport import PluginError, TransportError
from transport.errors import Boundary
from transport_jupyter import rendering
from transport_jupyter.host import on_main_thread


def classed(widget: Any, classes: str) -> Any:
    for name in classes.split():
        widget.add_class(name)
    return widget


def row(classes: str, *children: Any) -> Any:
    return classed(ipw.HBox(children), classes)


def column(classes: str, *children: Any) -> Any:
    return classed(ipw.VBox(children), classes)


def html(classes: str = "", value: str = "") -> Any:
    return classed(ipw.HTML(value), classes)


def show_if(widget: Any, wanted: object) -> None:
    widget.layout.display = None if wanted else "none"


def style_sheets() -> Any:
    return html("tp-styles", rendering.style("views.css") + rendering.style("widgets.css"))


def set_menu(menu: Any, options: Sequence[Any], value: Any) -> None:
    if tuple(options) != menu.options:
        menu.options = options
    menu.value = value


class Events:
    """Runs a widget's handlers. A failure appears in `notice`, where the user is looking."""

    def __init__(self) -> None:
        self.notice = html("tp-notice")
        self._drawing = False

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """Values that are set in here are not the user's doing, and call no handler."""
        was, self._drawing = self._drawing, True
        try:
            yield
        finally:
            self._drawing = was

    def on_change(self, widget: Any, handler: Callable[[Any], object]) -> Any:
        widget.observe(
            lambda change: None if self._drawing else self.run(lambda: handler(change.new)), "value"
        )
        return widget

    def button(
        self, label: str, action: Callable[[], object], classes: str = "", tip: str = ""
    ) -> Any:
        widget = classed(ipw.Button(description=label, tooltip=tip or label), classes)
        widget.on_click(lambda _: self.run(action))
        return widget

    def run(self, action: Callable[[], object]) -> None:
        on_main_thread(partial(self._report_failure, action))

    def _report_failure(self, action: Callable[[], object]) -> None:
        self.notice.value = ""
        try:
            with Boundary("update the view"):
                action()
        except TransportError as error:
            # What follows a plugin's exception type is the plugin's text, and may quote a row.
            is_foreign = isinstance(error, PluginError) and error.__cause__
            message = ": ".join(str(error).split(": ")[:2]) if is_foreign else str(error)
            self.notice.value = rendering.problem(message)
        except KeyboardInterrupt:
            self.notice.value = rendering.problem("Stopped.")
