"""How the picker and the bench appear: as a widget where that works, and else as a page."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

from transport_jupyter.host import Host
from transport_jupyter.rendering import styled


class View(ABC):
    """A widget with an ordinary output below it.

    Rows appear only in that output. A widget's state is saved in the notebook's metadata, where
    clearing the outputs does not reach it.
    """

    def __init__(self, host: Host | None) -> None:
        self.host = host or Host.current()
        self._outputs: list[Any] = []

    @cached_property
    def widget(self) -> Any:
        """The ipywidgets box, made when it is first wanted."""
        return self._make_widget()

    def show_below(self, html: str) -> None:
        """Replace the output under the widget, wherever the widget is shown."""
        for output in self._outputs:
            output.update(_bundle(html), raw=True)

    @abstractmethod
    def _make_widget(self) -> Any: ...

    @abstractmethod
    def _repr_html_(self) -> str:
        """The static view."""

    def _first_below(self) -> str:
        return ""

    def _changed(self) -> None:
        if "widget" in vars(self):
            self.widget.refresh()

    def _ipython_display_(self) -> None:
        import IPython.display

        display: Callable[..., Any] = IPython.display.display
        if self.host.zeppelin is not None:
            return
        static = {"text/plain": repr(self), "text/html": self._repr_html_()}
        if not self.host.has_widgets:
            display(static, raw=True)
            return
        live = self.widget._repr_mimebundle_()
        if self.host.is_unattended:
            # An export prefers the widget, which is blank offline, so the page goes beside it.
            display({**live, "text/plain": ""}, raw=True)
            below = static
        else:
            display({**live, **static}, raw=True)
            below = _bundle(self._first_below())
        self._outputs.append(display(below, raw=True, display_id=True))


def _bundle(html: str) -> dict[str, str]:
    return {"text/plain": "", **({"text/html": styled(html)} if html else {})}
