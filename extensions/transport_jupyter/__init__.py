"""Transport in notebooks: `%transport`, the catalog picker and the plugin bench."""

import sys
from typing import TYPE_CHECKING, Any

from transport_jupyter import commands
from transport_jupyter.bench import Bench
from transport_jupyter.host import Host
from transport_jupyter.picker import Picker

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = ["Bench", "Picker", "run"]


def run(line: str, cell: str | None = None, *, show: bool = True) -> Any:
    """Run the words that would follow `%transport`, with the caller's variables.

    `cell` is the body of a `%%transport` command. Zeppelin shows a frame unless `show` is false.
    """
    caller = sys._getframe(1)
    return commands.execute(line, cell, Host(caller.f_globals, caller.f_locals), show=show)


def load_ipython_extension(shell: InteractiveShell) -> None:
    from transport_jupyter import magics

    magics.register(shell)
