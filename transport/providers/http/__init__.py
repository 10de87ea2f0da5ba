"""HTTP APIs and downloads."""

from transport.contract import Provider
from transport.providers.http.options import HttpOptions

HTTP = Provider(
    "http",
    "HTTP APIs and downloads",
    HttpOptions,
    source="transport.providers.http.source:HttpSource",
    sink="transport.providers.http.sink:HttpSink",
    modes=("append",),
    atomic="batch",
    read_only=False,
    tested="real",
)
