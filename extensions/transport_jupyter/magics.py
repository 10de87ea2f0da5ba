"""Registers `%transport` with IPython."""

from typing import Any

from IPython.core.magic import (
    Magics,
    line_cell_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)
from traitlets import All, Bool, Dict, Float, Int, Unicode, observe

from transport.progress import Progress
from transport_jupyter import commands, completion
from transport_jupyter.host import Host, Preferences, preferences


@magics_class
class TransportMagics(Magics):
    """Defaults for `%transport`."""

    defaults = Dict(help="Flags by command, such as {'read': {'limit': 1000}}.").tag(config=True)
    preview_rows = Int(Preferences.preview_rows, min=1, help="Rows in a preview.").tag(config=True)
    page_size = Int(
        Preferences.page_size, min=1, max=100, help="Streams or fields on a page of the picker."
    ).tag(config=True)
    widgets = Bool(
        Preferences.widgets, help="False gives static views, where widgets do not work."
    ).tag(config=True)
    job_target = Unicode(
        Preferences.job_target, help="The target of the jobs that the picker writes."
    ).tag(config=True)
    progress_after = Float(
        Progress.quiet_seconds, min=0, help="Seconds that a call runs before it shows progress."
    ).tag(config=True)

    @observe(All)
    def _apply(self, change: Any) -> None:
        if change.name == "progress_after":
            Progress.quiet_seconds = change.new
        elif hasattr(preferences, change.name):
            setattr(preferences, change.name, change.new)

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def transport(self, line: str, cell: str | None = None, local_ns: Any = None) -> Any:
        """Move data between frames and stores. A bare %transport lists the commands."""
        assert self.shell is not None
        return commands.execute(line, cell, Host(self.shell.user_ns, local_ns))


def register(shell: Any) -> None:
    if TransportMagics.__name__ not in shell.magics_manager.registry:
        shell.register_magics(TransportMagics)
        shell.Completer.custom_matchers.append(completion.transport_matcher)
