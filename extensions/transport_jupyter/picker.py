"""The catalog picker: a selection, a preview of it, and code that makes it again."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import transport
from transport import SettingsError, Stream
from transport.call_settings import TABLE_SYNONYMS
from transport.errors import Boundary, suggestion
from transport.markup import counted
from transport.redaction import scrub
from transport_jupyter import chain, rendering
from transport_jupyter.choices import FULL, INCREMENTAL, LOG_BASED, Choices
from transport_jupyter.host import Host, preferences
from transport_jupyter.view import View
from transport_jupyter.writing_code import PythonWriter, as_yaml

if TYPE_CHECKING:
    import pandas as pd

    from transport.call_settings import ReadSettings
    from transport.endpoint import Endpoint

type Language = Literal["python", "yaml", "catalog"]

LANGUAGES: dict[Language, str] = {"python": "Python", "yaml": "Job", "catalog": "Singer catalog"}
_SUFFIXES: dict[str, Language] = {
    ".py": "python",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".json": "catalog",
}
_CHOSEN_HERE = {*TABLE_SYNONYMS, "select", "table", "sql", "columns", "replication", "refresh"}
_FIELDS_IN_A_SHOWN_CATALOG = 300
_NOTHING_TICKED = "Tick a stream first, or set picker.selection."


class Picker(View):
    """Takes what `transport.get.reader` does. Making one discovers the source."""

    def __init__(self, source: Any = None, host: Host | None = None, /, **settings: Any) -> None:
        # `host` has no keyword, since host= is the setting that names a server.
        super().__init__(host)
        self.chain = chain.entries(settings.pop("plugins", None))
        endpoint = transport.get.reader(source, **settings).endpoint
        self.title = str(endpoint)
        self._source = source
        self._settings = {name: v for name, v in settings.items() if name not in _CHOSEN_HERE}
        # A saved connection's own table or query holds until a call names another table.
        saved = transport.get.reader(source, **self._settings).endpoint
        self._must_name_tables = saved.call.table is not None or saved.call.sql is not None
        # One reader serves throughout, since a tap's reader keeps what it has discovered.
        self._reader = transport.Reader(_of_all_tables(saved))
        with self._reader as reader:
            self.catalog = reader.discover()
        self.choices = Choices(self.catalog, is_tap=endpoint.provider.name == "singer")
        self._saved_files: set[Path] = set()
        table = endpoint.call.table
        if endpoint.call.select or table in self.catalog or table != saved.call.table:
            self._select(endpoint.call.select or [str(table)], endpoint.call.columns)
        elif len(self.catalog) == 1:
            self.choices.tick(next(iter(self.catalog)), True)
        for name, how in (settings.get("replication") or {}).items():
            method = how.get("method") or (INCREMENTAL if how.get("key") else FULL)
            self.choices.replicate(self.catalog[name], method, how.get("key"))

    @property
    def selection(self) -> list[str]:
        """What is ticked, as patterns for `select=`. It can be set."""
        return self.choices.patterns(self.choices.streams())

    @selection.setter
    def selection(self, patterns: Sequence[str]) -> None:
        if patterns:
            self._select(patterns)
        else:
            self.choices.clear()
        self._changed()

    @property
    def plugins(self) -> list[Any]:
        """The chosen plugins, which run after the connection's saved ones. It can be set."""
        return chain.specs(self.chain)

    @plugins.setter
    def plugins(self, plugins: Any) -> None:
        self.chain[:] = chain.entries(plugins)
        self._changed()

    def replicate(self, stream: str, method: str, key: str | None = None) -> None:
        """Tick a stream, and load it by `FULL_TABLE`, `INCREMENTAL` or `LOG_BASED`."""
        self.choices.replicate(self.catalog[stream], method.upper(), key)
        self.choices.tick(self.catalog[stream], True)
        self._changed()

    def preview(self, stream: str | None = None, rows: int | None = None) -> pd.DataFrame:
        """A stream's first rows, through the plugins. No bookmark moves."""
        found = self._ticked()[0] if stream is None else self.catalog[stream]
        settings: dict[str, Any] = {"select": self.choices.patterns([found])}
        if found.method == LOG_BASED and not found.method_forced:
            # Following a change log can leave a slot on the server.
            settings["replication"] = {found.name: {"method": FULL}}
        with self._reader as reader:
            limit = rows or preferences.preview_rows
            return reader.read(found.name, limit=limit, plugins=self.plugins, **settings)

    @property
    def code(self) -> str:
        """A Python cell that reads the selection."""
        streams = self.choices.streams()
        if not streams:
            return f"# {_NOTHING_TICKED}\n"
        settings = {**self._settings, **self._chosen(streams)}
        settings |= {"plugins": self.plugins} if self.chain else {}
        writer = PythonWriter([self._source, settings], self.host)
        reader = writer.call("reader = transport.get.reader", self._source, settings)
        names = [stream.name for stream in streams]
        if len(names) == 1:
            read = f"df = reader.read({writer.expression(names[0], 'table')})"
        elif self._must_name_tables:
            listed = writer.expression(names, "table")
            read = f"frames = {{name: reader.read(name) for name in {listed}}}"
        else:
            read = "frames = reader.read_all()"
        if not self.choices.is_tap and self.choices.replication_setting(streams):
            read = f"# A cell reads every row. The job follows the replication settings.\n{read}"
        standard = sorted(writer.imports, key=lambda line: (line.startswith("from"), line))
        parts = ["\n".join(standard), "import transport", f"{reader}\n{read}\n"]
        return "\n\n".join(filter(None, parts))

    def job(self, target: Any = None) -> str:
        """A job file that loads the selection into a label, a path, a URL or settings."""
        target = _store(target or preferences.job_target)
        endpoint, jobs = self._reader.endpoint, dict[str, Any]()
        origin = endpoint.label or Path(scrub(endpoint.options.location())).stem or "source"
        for streams in self._job_groups():
            how, alone = self.choices.replication(streams[0]), len(streams) == 1
            source = {**_store(self._source), **self._settings, **self._chosen(streams)}
            source |= {"table": streams[0].name} if self._must_name_tables else {}
            job: dict[str, Any] = {"source": source, "target": target}
            if how.method == FULL:
                job["target"] = {**target, "if_exists": "replace"}
            elif not self.choices.is_tap:
                job["cursor"] = how.key
            # Bookmarks are kept under a job's name, so it tells the source too.
            name = re.sub(
                r"\W+", "_", f"{origin}_{streams[0].name if alone else how.method.lower()}"
            )
            name = name if name not in jobs else f"{name}_{len(jobs) + 1}"
            jobs[name] = job | ({"plugins": self.plugins} if self.chain else {})
        return as_yaml({"jobs": jobs})

    def singer_catalog(self) -> dict[str, Any]:
        """The selection as a catalog for the tap, or for `tap-transport`."""
        from transport.singer_programs.catalogs import singer_catalog

        replication = self.choices.replication_setting(self._ticked())
        with self._reader as reader:
            return singer_catalog(reader, self.selection, replication)

    def text(self, language: Language) -> str:
        if language == "catalog":
            return json.dumps(self.singer_catalog(), indent=2, ensure_ascii=False) + "\n"
        return self.code if language == "python" else self.job()

    def shown_text(self, language: Language) -> str:
        """What a view shows of `text`, on every click. A catalog lists all of its source."""
        fields = sum(len(stream.columns) for stream in self.catalog)
        if language == "catalog" and fields > _FIELDS_IN_A_SHOWN_CATALOG:
            return "# This catalog is too long to show. Save it to a file."
        return self.text(language)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the cell (.py), the job (.yaml) or the Singer catalog (.json) to a file."""
        file = Path(path).expanduser().resolve()
        if file.suffix not in _SUFFIXES:
            hint = suggestion(file.suffix, _SUFFIXES)
            raise SettingsError(f"The ending of {file.name!r} must say what to save. {hint}")
        if file.exists() and not overwrite and file not in self._saved_files:
            raise SettingsError(f"{file.name} exists. Choose another name, or pass overwrite=True.")
        self._ticked()
        with Boundary(f"save {file.name}"):
            file.write_text(self.text(_SUFFIXES[file.suffix]), encoding="utf-8")
        self._saved_files.add(file)
        return file

    def summary(self) -> str:
        streams = self.choices.streams()
        fields = sum(len(self.choices.fields(stream)) for stream in streams)
        of_all = f"{len(streams):,} of {counted(len(self.catalog), 'stream')}"
        return f"{of_all}, {counted(fields, 'field')}"

    def __repr__(self) -> str:
        return scrub(f"{self.title}: {self.summary()} selected\n") + (
            f"{self.catalog!r}\n\n{self._static_code()}"
        )

    def _repr_html_(self) -> str:
        return rendering.styled(
            rendering.heading("Catalog", self.title, self.summary())
            + rendering.catalog(self.choices)
            + rendering.code(self._static_code())
        )

    def _make_widget(self) -> Any:
        from transport_jupyter.widgets.picker import PickerBox

        return PickerBox(self)

    def _static_code(self) -> str:
        try:
            return self.code
        except SettingsError as error:
            return f"# {error}\n"

    def _ticked(self) -> list[Stream]:
        if streams := self.choices.streams():
            return streams
        raise SettingsError(_NOTHING_TICKED)

    def _chosen(self, streams: list[Stream]) -> dict[str, Any]:
        replication = self.choices.is_tap and self.choices.replication_setting(streams)
        select = {"select": self.choices.patterns(streams)}
        return {**select, "replication": replication} if replication else select

    def _select(self, patterns: Sequence[str], columns: Sequence[str] | None = None) -> None:
        with self._reader as reader, Boundary(f"select from {self.title}"):
            scans = reader.start(select=patterns, columns=columns).scans(several=True)
        self.choices.clear()
        for scan in scans:
            stream = self.catalog[scan.stream]
            names = {column.name for column in stream.columns}
            left_out = names.difference(scan.columns or names).union(scan.exclude)
            self.choices.tick_fields(stream, left_out, False)

    def _job_groups(self) -> list[list[Stream]]:
        """Streams share a job where they can. A job has one cursor, and a tap keeps its own."""
        groups: dict[object, list[Stream]] = {}
        for stream in self._ticked():
            is_full = self.choices.replication(stream).method == FULL
            shares = (is_full or self.choices.is_tap) and not self._must_name_tables
            groups.setdefault(is_full if shares else stream.name, []).append(stream)
        return list(groups.values())


def _of_all_tables(endpoint: Endpoint[ReadSettings]) -> Endpoint[ReadSettings]:
    unset = {"table": None, "sql": None}
    settings = {name: value for name, value in endpoint.settings.items() if name not in unset}
    return replace(endpoint, settings=settings, call=endpoint.call.model_copy(update=unset))


def _store(store: Any) -> dict[str, Any]:
    from transport import connections

    if store is None or isinstance(store, dict):
        return dict(store or {})
    return {"label" if store in connections.saved() else "location": store}
