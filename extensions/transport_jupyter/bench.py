"""The plugin bench: plugins run in order on some rows, with what each changed."""

import inspect
import os
import re
import shlex
from pathlib import Path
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
        self._tries_edits = False
        self.drafts: dict[str, Path] = {}
        """By alias, the edited files that the last run used in place of the stored ones."""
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
            self.drafts = self._edited_files() if self._tries_edits else {}
            for entry in self.chain:
                self.steps.append(step := transport.check_plugin(entry, frame, drafts=self.drafts))
                if step.after is None:
                    self.error = step.error
                    return
                frame = step.after
            self.error = None
        except TransportError as error:
            self.error = error

    def reload(self) -> None:
        """Run again with the plugins as they are now. Nothing is stored.

        A file that `%transport plugin-add` stored in this session is read again, and a function
        from the notebook is looked up again by its name.
        """
        self._tries_edits = True
        for entry in self.chain:
            if inspect.isfunction(use := entry["use"]) or inspect.isclass(use):
                newer = self.host.variables.get(chain.title(entry))
                if getattr(newer, "__module__", None) == use.__module__:
                    entry["use"] = newer
        try:
            self.run()
        finally:
            self._changed()

    def cautions(self) -> list[str]:
        """Where the code that was tried is not the code that readers and jobs get."""
        return [
            f"This ran your edits to {file.name}. Readers and jobs use the stored copy until you "
            f"run: %transport plugin-add {alias} {shlex.quote(os.path.relpath(file))}"
            for alias, file in self.drafts.items()
        ]

    def findings(self) -> str:
        cautions = "".join(map(rendering.caution, self.cautions()))
        return cautions + comparison.findings(self.steps, self.error)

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
            known = self.steps[0].changes if len(self.steps) == 1 else None
            self._side_by_side = comparison.side_by_side(self.before, self.after, rows, known)
            if self.steps and self.steps[-1].error:
                self._side_by_side += comparison.hidden_traceback(self.steps[-1])
        return self._side_by_side

    def shown_code(self) -> str:
        try:
            return self.code
        except SettingsError as error:
            return f"# {error}"

    def __repr__(self) -> str:
        timed = [f"{step!r}\n\nTook {rendering.duration(step.seconds)}" for step in self.steps]
        heading = f"Plugin bench: {self.summary()}"
        return "\n\n".join([heading, *self.cautions(), *timed, self.shown_code()])

    def _repr_html_(self) -> str:
        return rendering.styled(
            rendering.heading("Plugin bench", "", self.summary())
            + self.findings()
            + rendering.code(self.shown_code())
            + self.side_by_side()
        )

    def _edited_files(self) -> dict[str, Path]:
        used = {re.split("[@.]", chain.title(entry))[0] for entry in self.chain}
        return {a: file for a, file in recall.edited_plugin_files().items() if a in used}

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
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        from transport.frames import to_frame

        return to_frame(pa.table(data))
    if not isinstance(data, str | os.PathLike):
        raise SettingsError(f"--data needs a DataFrame or a file, not a {type(data).__name__}.")
    with transport.get.reader(data) as reader:
        return reader.read()
