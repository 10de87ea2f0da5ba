"""HTTP APIs."""

from transport.contract import Provider
from transport.formats.base import FormatOptions


class HttpOptions(FormatOptions):
    url: str
    """The address."""
    timeout: float = 60
    """Seconds to wait for the server."""

    def location(self) -> str:
        return self.url


HTTP = Provider(
    "http",
    "HTTP APIs and downloads",
    HttpOptions,
    source="transport.providers.http.source:HttpSource",
    tested="real",
)
