"""Finds secrets in notebooks. It reports where they are, and never what they are."""

import base64
import html
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from transport import connections, documents
from transport.errors import Boundary, DataError, NotFoundError, TransportError
from transport.markup import counted, printable
from transport.redaction import URL_PASSWORD, secrets_in, spellings

_NOTEBOOKS = (".ipynb", ".zpln")
_CHECKPOINTS = ".ipynb_checkpoints"
# Anything shorter turns up by chance inside other words, and inside images.
_SHORTEST_FOUND_INSIDE_WORDS = 7
_SCHEME = re.compile(r"^(Bearer|Basic|Token) +", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ESCAPED_BREAK = re.compile(r"\\[nrt]")
_PLACEHOLDER = re.compile(r"\*+|[xX]{3,}|\.{3}|…|\$\{.*\}|\$[A-Z_]+|\{.*\}|<.*>|%s|%\(\w+\)s")
_PASSWORD_PARAMETER = re.compile(
    r"""://[^\s"'<>]{1,2000}?[?&;](?:password|passwd|pwd)=([^\s"'&;\\]+)""", re.IGNORECASE
)
# Base64 is often wrapped, which may put one of these in the middle of a secret.
_LINE_BREAK = re.compile(r"\r?\n|\\n")
# Where one string ends and another begins, as in "user:" + password + "@host".
_SEVERAL_STRINGS = re.compile(r"""["'][+,].*["']""")


@dataclass(frozen=True)
class Finding:
    path: Path
    place: str
    what: str

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.place}: {self.what}")


@dataclass(frozen=True, repr=False)
class Audit:
    findings: list[Finding]
    files: int
    secrets: int
    """How many saved secrets were looked for."""
    notes: list[str]

    @property
    def ok(self) -> bool:
        return not self.findings

    def __repr__(self) -> str:
        outcome = (
            f"Found {counted(len(self.findings), 'leak')}" if self.findings else "Found nothing"
        )
        sought = f"{counted(self.secrets, 'saved secret')} and passwords in URLs"
        headline = f"{outcome} in {counted(self.files, 'file')}, looking for {sought}."
        return "\n".join([*map(str, self.findings), *self.notes, headline])


def audit(paths: Iterable[str | os.PathLike[str]]) -> Audit:
    """Search notebooks, or folders of them, together with their checkpoints."""
    with Boundary("audit the notebooks"):
        notes: list[str] = []
        secrets = dict(_saved_secrets(notes))
        patterns = [(_pattern(secret), what) for secret, what in secrets.items()]
        files = list(dict.fromkeys(file for path in paths for file in _files(Path(path))))
        findings = dict.fromkeys(
            Finding(file, place, what)
            for file in files
            for place, text in _places(file)
            for what in _leaks(text, patterns)
        )
        return Audit(list(findings), len(files), len(secrets), notes)


def _saved_secrets(notes: list[str]) -> Iterator[tuple[str, str]]:
    """Each secret, and what to call it. A reference counts as the value that it stands for."""
    for label, connection in connections.saved().items():
        for name, value in connection.settings.items():
            what = f"the secret in {name!r} of the connection {label!r}"
            key = "secret" if _is_masked(connection.settings, name) else name
            for secret in secrets_in({key: _resolved(_loaded(name, value))}):
                secret = _SCHEME.sub("", secret)
                if documents.REFERENCE.fullmatch(secret):
                    notes.append(f"Not looked for: {what}, whose reference is not set.")
                elif secret.strip():
                    yield secret.strip(), what


def _loaded(name: str, value: Any) -> Any:
    """A connector's config may be given as the file that holds it."""
    with suppress(TransportError, OSError):
        if name == "config" and isinstance(value, str):
            return documents.load(documents.resolve(value))
    return value


def _is_masked(settings: Mapping[str, Any], name: str) -> bool:
    """Whether the provider declares a setting secret, whatever its name. A URL is only in part."""
    from transport.providers import registry

    with suppress(TransportError):
        field = registry.find(str(settings.get("provider"))).options.model_fields.get(name)
        is_text = isinstance(settings[name], str) and "://" not in _resolved(settings[name])
        return is_text and field is not None and "SecretStr" in str(field.annotation)
    return False


def _resolved(value: Any) -> Any:
    """As `documents.resolve`, but a reference that is not set stays as it is."""
    if isinstance(value, Mapping):
        return {name: _resolved(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item) for item in value]
    try:
        return documents.resolve(value)
    except TransportError:
        return value


def _pattern(secret: str) -> re.Pattern[str]:
    raw = secret.encode()
    forms = {*spellings(secret), json.dumps(secret)[1:-1], repr(raw)[2:-1], *_inside_base64(raw)}
    return re.compile(
        "|".join(
            re.escape(form)
            if len(form) >= _SHORTEST_FOUND_INSIDE_WORDS
            else rf"(?<![A-Za-z0-9]){re.escape(form)}(?![A-Za-z0-9])"
            for form in forms
        )
    )


def _inside_base64(raw: bytes) -> Iterator[str]:
    """What a secret becomes at each of its three offsets in a longer text, such as user:secret."""
    for offset in range(3):
        encoded = base64.b64encode(b"\0" * offset + raw).decode()
        # The characters at either end also hold bits of the neighbours.
        core = encoded[(offset * 8 + 5) // 6 : (offset + len(raw)) * 8 // 6]
        if len(core) >= _SHORTEST_FOUND_INSIDE_WORDS:
            yield from (core, core.replace("+", "-").replace("/", "_"), quote(core, safe=""))


def _leaks(text: str, patterns: list[tuple[re.Pattern[str], str]]) -> Iterator[str]:
    plain = _COLOUR.sub("", text)
    unescaped = html.unescape(plain)
    readings = {
        plain,
        unescaped,
        unquote(plain),
        unquote_plus(plain),
        _ESCAPED_BREAK.sub(" ", plain),
        _LINE_BREAK.sub("", plain),
    }
    for pattern, what in patterns:
        if any(map(pattern.search, readings)):
            yield what
    passwords = [found[2] for found in URL_PASSWORD.finditer(unescaped)]
    for password in [*passwords, *_PASSWORD_PARAMETER.findall(unescaped)]:
        if not (_PLACEHOLDER.fullmatch(password) or _SEVERAL_STRINGS.search(password)):
            yield "a password in a URL"


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for suffix in _NOTEBOOKS for file in path.rglob(f"*{suffix}"))
    if not path.exists():
        raise NotFoundError(f"There is no notebook {os.fspath(path)!r}. Check the path.")
    checkpoint = path.parent / _CHECKPOINTS / f"{path.stem}-checkpoint{path.suffix}"
    return [path, checkpoint] if checkpoint.exists() else [path]


def _places(file: Path) -> Iterator[tuple[str, str]]:
    """Every text in a file, with where it is. A place never quotes the file."""
    content = file.read_text(encoding="utf-8-sig", errors="replace")
    if file.suffix not in _NOTEBOOKS:
        yield from ((f"line {n}", line) for n, line in enumerate(content.split("\n"), 1))
        return
    try:
        notebook = dict(json.loads(content))
        cells = [
            dict(cell) for cell in notebook.pop("cells", None) or notebook.pop("paragraphs", [])
        ]
        widgets = notebook.get("metadata", {}).pop("widgets", None)
    except ValueError, TypeError, AttributeError, RecursionError:
        raise DataError(
            f"{file} is not a notebook's JSON, so it was not checked. Repair it."
        ) from None
    parts = [("widget state", widgets), ("notebook metadata", notebook)]
    for number, cell in enumerate(cells, 1):
        parts.append((f"cell {number}, source", [cell.pop("source", ""), cell.pop("text", "")]))
        for output in [*(cell.pop("outputs", None) or ()), cell.pop("results", None)]:
            failed = isinstance(output, dict) and output.get("output_type") == "error"
            parts.append((f"cell {number}, {'traceback' if failed else 'output'}", output))
        parts.append((f"cell {number}, metadata", cell))
    for place, part in parts:
        yield from ((place, text) for text in _texts(part))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield name
            yield from _texts(item)
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        # A text that is stored as its lines, or else separate texts.
        yield ("" if all(item.endswith("\n") for item in value[:-1]) else "\n").join(value)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)
