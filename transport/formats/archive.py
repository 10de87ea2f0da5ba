"""Zip archives, whose members are streams."""

import shutil
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath

import pyarrow as pa

from transport.contract import Notes, Scan
from transport.errors import DataError, NotFoundError, SettingsError, suggestion
from transport.formats import documents
from transport.formats.base import Document, Format, FormatOptions
from transport.formats.windows import windows_on

MAX_MEMBERS = 100_000
MAX_EXPANSION = 200
"""How many times its compressed size a member may take, beyond `FREE_BYTES`."""
FREE_BYTES = 100 * 2**20

_ENCRYPTED = 0x1
_TEXT_FORMATS = {"csv", "tsv", "psv", "json", "jsonl"}
_PROSE = {"readme", "license", "licence", "changelog", "notice"}


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that programs keep for themselves."""
    return name.startswith((".", "_", "~$"))


def is_prose(path: str) -> bool:
    """Whether this is a README or the like."""
    name = PurePosixPath(path.lower())
    return name.stem in _PROSE and name.suffix in {"", ".txt"}


def holding_data(paths: Iterable[str], options: FormatOptions) -> list[str]:
    """Those with a format's extension. `format=` picks its own, or else those that may be it."""
    paths = [path for path in paths if not is_prose(path)]
    if not options.format:
        return [path for path in paths if documents.format_named_by(path)]
    wanted = documents.format_of("", options).name
    named = {path: documents.format_named_by(path) for path in paths}
    unnamed = [path for path in paths if named[path] is None]
    # An extension such as .txt or .json says little about which text format a file has.
    vague = [path for path in paths if {named[path], wanted} <= _TEXT_FORMATS]
    return [path for path in paths if named[path] == wanted] or vague or unnamed


def distinct_names(short: Mapping[str, str]) -> dict[str, str]:
    """Each path under its short name, or under itself if another path has the same one."""
    uses = Counter(short.values())
    return {name if uses[name] == 1 else path: path for path, name in short.items()}


def chosen_stream(names: list[str], wanted: str, document: Document, noun: str) -> str:
    """The stream that is asked for. `""` asks for the only one."""
    if wanted in names:
        return wanted
    if not wanted and len(names) == 1:
        return names[0]
    if not wanted:
        listed = ", ".join(names[:20]) or "there are none"
        raise SettingsError(
            f"Say which {noun} of {document.name!r} to read with table= ({listed})."
        )
    if len(alike := [name for name in names if name.casefold() == wanted.casefold()]) == 1:
        return alike[0]
    raise NotFoundError(f"{document.name!r} has no {noun} {wanted!r}. {suggestion(wanted, names)}")


@contextmanager
def opened(document: Document, described_as: str) -> Iterator[zipfile.ZipFile]:
    with document.open() as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if len(archive.filelist) > MAX_MEMBERS:
                    raise DataError(f"{document.name!r} has more than {MAX_MEMBERS:,} members.")
                yield archive
        except zipfile.BadZipFile, zlib.error, EOFError:
            raise DataError(
                f"{document.name!r} is damaged, cut off or not {described_as}. "
                "Get the file again, or give format=."
            ) from None


def require_modest(members: list[zipfile.ZipInfo], document: Document) -> None:
    """The sizes can be trusted, because `zipfile` stops at the size that a member declares."""
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise DataError(f"{document.name!r} has a password. Save a copy without one.")
    size = sum(member.file_size for member in members)
    if size > FREE_BYTES + MAX_EXPANSION * sum(member.compress_size for member in members):
        raise DataError(
            f"{document.name!r} would expand to {size / 2**20:,.0f} MB, past the limit of "
            f"{MAX_EXPANSION} times its size. If you trust it, unpack it and read it as CSV."
        )


def _members(archive: zipfile.ZipFile, options: FormatOptions) -> dict[str, str]:
    paths = [
        member.filename
        for member in archive.filelist
        if not member.is_dir()
        and not any(map(is_hidden, PurePosixPath(member.filename).parts))
        and documents.format_named_by(member.filename) != "zip"
    ]
    paths = holding_data(paths, options)
    return distinct_names({p: str(PurePosixPath(p).parent / documents.stem(p)) for p in paths})


@contextmanager
def _unpacked(archive: zipfile.ZipFile, path: str, document: Document) -> Iterator[Document]:
    """A member in a private file with no name, since formats seek and read more than once."""
    require_modest([archive.getinfo(path)], document)
    with tempfile.TemporaryFile() as copy, archive.open(path) as member:
        shutil.copyfileobj(member, copy, 1 << 20)
        yield Document(f"{document.name}/{path}", windows_on(copy, copy.tell()))


def _streams(document: Document, options: FormatOptions) -> list[str]:
    names = []
    with opened(document, "a zip archive") as archive:
        for name, path in _members(archive, options).items():
            sheets = []
            if documents.format_of(path, options).streams:
                with _unpacked(archive, path, document) as member:
                    sheets = documents.streams(member, options)
            names += [f"{name}/{sheet}" for sheet in sheets] if len(sheets) > 1 else [name]
    return names


def _read(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    with opened(document, "a zip archive") as archive:
        members = _members(archive, options)
        wanted, sheet = scan.stream, ""
        if wanted not in members and wanted.rpartition("/")[0] in members:
            wanted, _, sheet = wanted.rpartition("/")
        if wanted not in members.values():
            wanted = members[chosen_stream(list(members), wanted, document, "member")]
        with _unpacked(archive, wanted, document) as member:
            yield from documents.read(member, options, replace(scan, stream=sheet), notes)


ZIP = Format("zip", _read, streams=_streams)
