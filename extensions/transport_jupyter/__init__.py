"""The `%transport` magic."""

import shlex
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import no_var_expand

from transport.cli.app import app
from transport.cli.output import Rows


@no_var_expand
def run(line: str) -> Any:
    """Run the words that would follow `transport` in a shell, and give the result."""
    result = app.main(shlex.split(line), "%transport", standalone_mode=False)
    return result.reader.read() if isinstance(result, Rows) else result


def load_ipython_extension(shell: InteractiveShell) -> None:
    shell.register_magic_function(run, magic_name="transport")
