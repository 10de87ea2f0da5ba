"""`audit`."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from transport.audit import Audit


@click.command()
@click.argument("notebooks", metavar="NOTEBOOK...", nargs=-1, required=True)
def audit(notebooks: tuple[str, ...]) -> Audit:
    """Find saved secrets, and passwords in URLs, in notebooks or folders of them."""
    from transport.audit import audit

    return audit(notebooks)
