"""JSON documents."""

from transport.formats.json_records import JSON, JSON_LINES

__all__ = ["JSON", "JSON_LINES"]
