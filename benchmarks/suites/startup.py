"""The cost of starting."""

import sys

from benchmarks.harness import OURS, Case, Contender
from tests.support.processes import BIN


def cases(bench):
    pandas = Contender("`import pandas`", [sys.executable, "-c", "import pandas"])
    yield Case(
        "`import transport`", [Contender(OURS, [sys.executable, "-c", "import transport"]), pandas]
    )
    yield Case("`transport --help`", [Contender(OURS, [BIN / "transport", "--help"]), pandas])
