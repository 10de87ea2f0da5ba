"""Singer taps and targets."""

from typing import Any

from transport.contract import Provider
from transport.options import Options


class SingerOptions(Options):
    tap: str | list[str]
    """A program, or its whole command line."""
    config: dict[str, Any] = {}  # noqa: RUF012
    """The tap's own settings."""

    def location(self) -> str:
        return self.tap if isinstance(self.tap, str) else self.tap[0]


SINGER = Provider(
    "singer",
    "Singer taps",
    SingerOptions,
    source="transport.providers.singer.tap:TapSource",
    tested="real",
)
