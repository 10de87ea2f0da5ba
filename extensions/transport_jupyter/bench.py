"""The plugin bench: plugins run in order on some rows, with what each changed."""

import inspect
import os
from typing import TYPE_CHECKING, Any

import transport
from transport import PluginError, SettingsError, TransportError
from transport.markup import counted
from transport_jupyter import chain, comparison, recall, rendering
from transport_jupyter.host import Host, preferences
from transport_jupyter.view import View
from transport_jupyter.writing_code import PythonWriter

if TYPE_CHECKING:
    import pandas as pd

    from transport.plugins.checks import PluginCheck


class Bench(View):
    """`data` is a frame, or a file or label to read. Without it, made-up rows are used."""

    def __init__(self, plugins: Any = None, data: Any = None, *, host: Host | None = None) -> None:
        super().__init__(host)
        self.before = _frame(data)
        self.chain = chain.entries(plugins)
        self.steps: list[PluginCheck] = []
        """What was found for each plugin, as far as the first that failed."""
        self.error: TransportError | None = None
        """Why the chain stopped, if it did."""
        self._side_by_side: str | None = None
        self.run()
        if self.error and not (self.steps and self.steps[-1].error):
            raise self.error

    @property
    def plugins(self) -> list[Any]:
        """The value for `plugins=`. Setting it runs them."""
        return chain.specs(self.chain)

    @plugins.setter
    def plugins(self, plugins: Any) -> None:
        self.chain[:] = chain.entries(plugins)
        self.run()
        self._changed()

    @property
    def after(self) -> pd.DataFrame | None:
        """The rows that the last plugin returned, or None if any failed."""
        return None if self.error else self.steps[-1].after if self.steps else self.before

    @property
    def ok(self) -> bool:
        return self.error is None and all(step.ok for step in self.steps)

    @property
    def code(self) -> str:
        """The `plugins=[…]` line, with no secret in it."""
        writer = PythonWriter(self.chain, self.host)
        return f"plugins={writer.expression(self.plugins, 'plugins')}"

    def run(self) -> None:
        self.steps, self._side_by_side, frame = [], None, self.before
        # Until the loop ends, so that a stopped run never passes for a whole one.
        self.error = PluginError("The run was stopped.")
        try:
            for entry in self.chain:
                self.steps.append(step := transport.check_plugin(entry, frame))
                if step.after is None:
                    self.error = step.error
                    return
                frame = step.after
            self.error = None
        except TransportError as error:
            self.error = error

    def reload(self) -> None:
        """Run again with the plugins as they are now.

        A file that `%transport plugin-add` stored in this session is stored again, and a function
        from the notebook is looked up again by its name.
        """
        from transport.plugins import registry

        for entry in self.chain:
            use, name = entry["use"], chain.title(entry)
            alias = name.replace(".", "@").partition("@")[0]
            if inspect.isfunction(use) or inspect.isclass(use):
                newer = self.host.variables.get(name)
                entry["use"] = (
                    newer if getattr(newer, "__module__", None) == use.__module__ else use
                )
            elif alias != name and alias in recall.plugin_files:
                registry.add(alias, recall.plugin_files[alias])
        self.run()
        self._changed()

    def summary(self) -> str:
        after = self.after
        size = counted(len(self.before), "row")
        if after is None:
            return f"{size}, stopped"
        seconds = rendering.duration(sum(step.seconds for step in self.steps))
        return f"{len(self.before):,} → {counted(len(after), 'row')} in {seconds}"

    def side_by_side(self) -> str:
        if self._side_by_side is None:
            rows = preferences.preview_rows
            self._side_by_side = comparison.side_by_side(self.before, self.after, rows)
        return self._side_by_side

    def shown_code(self) -> str:
        try:
            return self.code
        except SettingsError as error:
            return f"# {error}"

    def __repr__(self) -> str:
        timed = [f"{step!r}\n\nTook {rendering.duration(step.seconds)}" for step in self.steps]
        return "\n\n".join([f"Plugin bench: {self.summary()}", *timed, self.shown_code()])

    def _repr_html_(self) -> str:
        return rendering.styled(
            rendering.heading("Plugin bench", "", self.summary())
            + comparison.findings(self.steps, self.error)
            + rendering.code(self.shown_code())
            + self.side_by_side()
        )

    def _first_below(self) -> str:
        return self.side_by_side()

    def _make_widget(self) -> Any:
        from transport_jupyter.widgets.bench import BenchBox

        return BenchBox(self)


def _frame(data: Any) -> pd.DataFrame:
    import pandas as pd

    from transport.plugins.checks import sample_rows

    if isinstance(data, pd.DataFrame):
        return data
    if data is None:
        return sample_rows()
    if not isinstance(data, str | os.PathLike):
        raise SettingsError(f"--data needs a DataFrame or a file, not a {type(data).__name__}.")
    with transport.get.reader(data) as reader:
        return reader.read()
