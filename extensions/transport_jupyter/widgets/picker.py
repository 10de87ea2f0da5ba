"""The picker's widget."""

import traceback
from typing import TYPE_CHECKING

import ipywidgets as ipw

from transport import PluginError, Stream, TransportError
from transport.markup import counted
from transport.redaction import scrub
from transport_jupyter import rendering
from transport_jupyter.choices import INCREMENTAL, METHOD_LABELS
from transport_jupyter.host import preferences
from transport_jupyter.personal import looks_personal
from transport_jupyter.picker import LANGUAGES
from transport_jupyter.widgets.checklist import Checklist, Item
from transport_jupyter.widgets.parts import (
    Events,
    classed,
    column,
    html,
    row,
    set_menu,
    show_if,
    style_sheets,
)
from transport_jupyter.widgets.plugin_editor import PluginEditor

if TYPE_CHECKING:
    from transport_jupyter.picker import Picker

_FILE_NAMES = {"python": "selection.py", "yaml": "jobs.yaml", "catalog": "catalog.json"}
_NO_PLUGINS = rendering.badge("warn", "A Singer catalog holds no plugins. The job does.")


class PickerBox(ipw.VBox):  # type: ignore[misc]
    def __init__(self, picker: Picker) -> None:
        self._picker, self._choices, self._events = picker, picker.choices, Events()
        events, size = self._events, preferences.page_size
        self._stream = next(iter(self._choices.streams() or picker.catalog), Stream("", ()))
        self._heading, self._stream_heading, self._code = html("tp-top"), html(), html()
        self._streams = Checklist(
            "streams", size, events, self._stream_item, self._tick_streams, self._open
        )
        self._fields = Checklist("fields", size, events, self._field_item, self._tick_fields)
        self._method = events.on_change(ipw.Dropdown(description="Replication"), self._replicate)
        self._key = events.on_change(
            ipw.Dropdown(description="Key"), lambda key: self._replicate(INCREMENTAL, key)
        )
        self._editor = PluginEditor(picker.chain, picker.host, events, self._draw, scoped=True)
        self._preview = events.button("Preview", self._show_preview, "tp-primary")
        self._language = events.on_change(
            ipw.ToggleButtons(options=[(label, name) for name, label in LANGUAGES.items()]),
            self._switch_language,
        )
        self._file = classed(ipw.Text(_FILE_NAMES["python"]), "tp-file")
        streams_heading = html("", rendering.heading("Streams", "", ""))
        replication = row("tp-replication", self._method, self._key)
        super().__init__(
            [
                style_sheets(),
                self._heading,
                row(
                    "tp-panes",
                    column("tp-pane tp-left", streams_heading, self._streams.widget),
                    column("tp-pane", self._stream_heading, self._fields.widget, replication),
                ),
                column(
                    "tp-section",
                    row(
                        "tp-bar",
                        html("tp-label", "Plugins"),
                        self._editor.menu,
                        html("tp-grow"),
                        self._preview,
                    ),
                    self._editor.steps,
                    events.notice,
                ),
                column(
                    "tp-section",
                    row(
                        "tp-bar",
                        self._language,
                        html("tp-grow"),
                        self._file,
                        events.button("Save", self._save),
                    ),
                    self._code,
                ),
            ]
        )
        classed(self, "tp tp-card tp-picker")
        self._streams.fill(
            {s.name: " ".join([s.name, *(c.name for c in s.columns)]) for s in picker.catalog}
        )
        self._editor.draw()
        self._enter(self._stream)
        self._draw()

    def refresh(self) -> None:
        """Catch up with changes made from Python."""
        self._editor.draw()
        self._draw()

    def _draw(self) -> None:
        picker, stream, choices = self._picker, self._stream, self._choices
        self._kept, self._locked = set(choices.fields(stream)), choices.locked(stream)
        self._heading.value = rendering.heading("Catalog", picker.title, picker.summary())
        size = f"{len(self._kept):,} of {counted(len(stream.columns), 'field')}"
        self._stream_heading.value = rendering.heading(
            stream.name,
            rendering.estimate(stream.rows),
            size if stream.name in choices else "not selected",
        )
        self._streams.draw()
        self._fields.draw()
        how, methods = choices.replication(stream), choices.methods(stream)
        with self._events.drawing():
            set_menu(self._method, [(METHOD_LABELS.get(m, m), m) for m in methods], how.method)
            set_menu(self._key, choices.keys(stream) if how.key else [], how.key)
        self._method.disabled = len(methods) < 2
        show_if(self._key, how.key)
        self._preview.disabled = not picker.catalog
        try:
            language = self._language.value
            caution = _NO_PLUGINS if language == "catalog" and picker.chain else ""
            self._code.value = caution + rendering.code(picker.shown_text(language))
        except TransportError as error:
            self._code.value = rendering.code(f"# {error}")

    def _stream_item(self, name: str) -> Item:
        stream = self._picker.catalog[name]
        detail = rendering.span("tp-muted", rendering.estimate(stream.rows))
        if personal := [field for field in self._choices.fields(stream) if looks_personal(field)]:
            tip = f"Likely personal data: {', '.join(personal[:10])}"
            detail = rendering.span("tp-dot", "●", tip) + detail
        link = f"{counted(len(stream.columns), 'field')} →"
        return Item(name in self._choices, detail, "current" * (stream is self._stream), link)

    def _field_item(self, name: str) -> Item:
        field = self._columns[name]
        detail = rendering.field_badges(self._stream, field)
        detail += rendering.span("tp-type", field.type, field.type)
        state = (
            "unsupported" if field.inclusion == "unsupported" else "locked" * (name in self._locked)
        )
        return Item(name in self._kept and self._stream.name in self._choices, detail, state)

    def _enter(self, stream: Stream) -> None:
        self._stream, self._columns = stream, {field.name: field for field in stream.columns}
        self._kept, self._locked = set(self._choices.fields(stream)), self._choices.locked(stream)
        self._fields.fill(
            {f.name: f"{f.name} {'personal' * looks_personal(f.name)}" for f in stream.columns}
        )

    def _open(self, name: str) -> None:
        if name != self._stream.name:
            self._enter(self._picker.catalog[name])
        self._draw()

    def _tick_streams(self, names: list[str], on: bool) -> None:
        for name in names:
            self._choices.tick(self._picker.catalog[name], on)
        self._open(names[0] if on and len(names) == 1 else self._stream.name)

    def _tick_fields(self, names: list[str], on: bool) -> None:
        choices, stream = self._choices, self._stream
        if on and stream.name not in choices:
            choices.tick_fields(stream, self._columns, False)
        if on or stream.name in choices:
            choices.tick_fields(stream, names, on)
        self._draw()

    def _replicate(self, method: str, key: str | None = None) -> None:
        self._choices.replicate(self._stream, method, key)
        self._choices.tick(self._stream, True)
        self._draw()

    def _switch_language(self, language: str) -> None:
        self._file.value = _FILE_NAMES[language]
        self._draw()

    def _save(self) -> None:
        saved = self._picker.save(self._file.value)
        self._events.notice.value = rendering.badge("good", f"Saved {saved.name}")

    def _show_preview(self) -> None:
        self._preview.description, self._preview.disabled = "Reading…", True
        below = ""
        try:
            below = rendering.preview(self._stream.name, self._picker.preview(self._stream.name))
        except PluginError as error:
            if error.__cause__:
                below = rendering.code(scrub("".join(traceback.format_exception(error.__cause__))))
            raise
        finally:
            self._picker.show_below(below)
            self._preview.description, self._preview.disabled = "Preview", False
