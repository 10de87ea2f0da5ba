"""Tells what a response holds: by `format`, then its content type, then its extension."""

import codecs
import re
from email.message import Message
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from transport.errors import DataError
from transport.formats import documents
from transport.providers.http.client import Response
from transport.providers.http.options import HttpOptions
from transport.providers.http.urls import shown

MEDIA_TYPES = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "ods": "application/vnd.oasis.opendocument.spreadsheet",
    "feather": "application/vnd.apache.arrow.file",
}
_EXTENSIONS = {media: extension for extension, media in MEDIA_TYPES.items()}
_BY_SUBTYPE = {r"ndjson|jsonl|json-lines": "jsonl", r"json$": "json", r"csv$": "csv"}
_BY_SUBTYPE |= {r"parquet$": "parquet"}
_COMPRESSED = {".gz": b"\x1f\x8b", ".bz2": b"BZh", ".xz": b"\xfd7zXZ", ".zst": b"\x28\xb5\x2f\xfd"}
_COMPRESSED |= {".zip": b"PK"}
_MARKUP = re.compile(rb"(?i)<(!doctype|html|head|body|\?xml|!--|script|meta|form|title|div|p>|h1)")


def _header(response: Response, name: str) -> Message:
    message = Message()
    message[name] = response.headers.get(name, "")
    return message


def _start(response: Response) -> bytes:
    return response.body.read(1024).removeprefix(codecs.BOM_UTF8).lstrip()


def is_web_page(response: Response) -> bool:
    start = _start(response)
    declared = "html" in response.headers.get("Content-Type", "").lower()
    return bool(_MARKUP.match(start)) or (declared and start.startswith(b"<"))


def _is_html_without_tags(response: Response) -> bool:
    """Some servers call everything HTML, but one line of words is no table."""
    words = re.fullmatch(rb"[A-Za-z][^\n\r\0]*\s*", _start(response))
    return bool(words) and "html" in response.headers.get("Content-Type", "").lower()


def encoding_of(response: Response, options: HttpOptions) -> str:
    """The user's encoding, or else the one that the server declares."""
    declared = _header(response, "Content-Type").get_content_charset()
    if "encoding" in options.model_fields_set or declared in {None, "", "binary", "us-ascii"}:
        return options.encoding
    try:
        return codecs.lookup(str(declared)).name
    except LookupError:
        raise DataError(
            f"{shown(response.url)} names an unknown charset. Give encoding=."
        ) from None


def document_name(response: Response, options: HttpOptions, stem: str) -> str:
    """A file name whose extensions tell the response's format and compression."""
    if response.status == 202:
        raise DataError(f"{shown(response.url)} answered 202: it has no data yet. Try again later.")
    if is_web_page(response) or _is_html_without_tags(response):
        raise DataError(
            f"{shown(response.url)} answered with a web page (HTML or XML), not data. "
            "It may be a sign-in page: check url= and auth=."
        )
    attached = _header(response, "Content-Disposition").get_filename()
    name = PurePosixPath(attached or unquote(urlsplit(response.url).path) or stem)
    compression = ""
    if (magic := _COMPRESSED.get(name.suffix.lower())) is not None:
        # A .gz file that was served with Content-Encoding is decompressed already.
        compression = name.suffix if response.body.read(8).startswith(magic) else ""
        name = name.with_suffix("")
    zipped = "zip" in _header(response, "Content-Type").get_content_subtype().split("-")
    compression = ".zip" if zipped and not _named(name) else compression
    if compression.lower() == ".zip" or options.format:
        return f"{stem}{name.suffix}{compression}"
    extension = _declared(response) or _named(name) or _evident(response)
    return f"{stem}.{extension}{compression}"


def _declared(response: Response) -> str | None:
    media = _header(response, "Content-Type").get_content_type()
    by_subtype = (name for pattern, name in _BY_SUBTYPE.items() if re.search(pattern, media))
    return _EXTENSIONS.get(media) or next(by_subtype, None)


def _named(name: PurePosixPath) -> str | None:
    known = name.suffix.lower() != ".txt" and documents.format_named_by(name.name)
    return name.suffix[1:] if known else None


def _evident(response: Response) -> str:
    start, media = _start(response), _header(response, "Content-Type").get_content_type()
    if not start or start.startswith((b"{", b"[")):
        return "json"
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.startswith(b"PK\x03\x04"):
        return "xlsx"
    is_text = media in {"text/plain", "application/octet-stream", "application/vnd.ms-excel"}
    if is_text and b"\0" not in start and b"\n" in response.body.read(2**20).replace(b"\r", b"\n"):
        return "csv"
    raise DataError(
        f"{shown(response.url)} answered with {media} that is in no format we can tell. "
        "Check url= and auth=, or give format=."
    )
