"""Zeppelin: its forms in the place of widgets, and its tables for frames.

A change to a form runs the paragraph again, so each function reads the forms and then prints.
"""

from typing import Any

import transport
from transport import TransportError
from transport.markup import printable
from transport_jupyter import chain, rendering
from transport_jupyter.bench import Bench
from transport_jupyter.choices import INCREMENTAL, METHOD_LABELS
from transport_jupyter.host import Host
from transport_jupyter.personal import looks_personal
from transport_jupyter.picker import LANGUAGES, Picker

_ROWS_SHOWN = 1_000
_STREAMS_OFFERED = 100
_STREAMS_WITH_FORMS = 10


def show(result: Any, z: Any) -> None:
    if isinstance(result, Picker):
        _picker(result, z)
    elif isinstance(result, Bench):
        _bench(result, z)
    elif type(result).__name__ == "DataFrame":
        _table(result, z)


def _table(frame: Any, z: Any) -> None:
    import pandas as pd

    shown = frame.head(_ROWS_SHOWN)
    cells = [
        ["" if pd.isna(value) is True else _inert(value) for value in row]
        for row in shown.itertuples(index=False, name=None)
    ]
    z.show(pd.DataFrame(cells, columns=[_inert(name) for name in frame.columns], dtype=object))
    # Whatever is printed next would otherwise be taken for more rows.
    cut = f"The first {len(shown):,} of {len(frame):,} rows." if len(shown) < len(frame) else ""
    print(f"\n%text {cut}")


def _inert(value: object) -> str:
    """Zeppelin renders a cell that starts with %html, and splits at tabs and newlines."""
    text = printable(str(value))
    return f"\N{ZERO WIDTH SPACE}{text}" if text.lstrip().startswith("%") else text


def _html(html: str) -> None:
    """On one line, since a line that starts with % would begin another output."""
    print(f"%html {html.replace('\n', '&#10;').replace('\r', '&#13;')}\n%text ")


def _ticked(z: Any, name: str, options: list[tuple[str, str]], checked: list[str]) -> list[str]:
    """Zeppelin keeps a form's value from run to run, even one that is no longer offered."""
    chosen = set(map(str, z.checkbox(name, options, checked) or ()))
    return [value for value, _ in options if value in chosen]


def _one_of(z: Any, name: str, options: dict[Any, str], default: str) -> Any:
    chosen = z.select(name, list(options.items()), default)
    return chosen if chosen in options else default


def _picker(picker: Picker, z: Any) -> None:
    choices = picker.choices
    sought = str(z.textbox("Search", "") or "").casefold()
    at_first = [stream.name for stream in choices.streams()]
    found = [s.name for s in picker.catalog if sought in s.name.casefold()][:_STREAMS_OFFERED]
    # A form that has been drawn once knows what was ticked under an earlier search.
    ticked = set(map(str, z.checkbox("Streams", _labelled([*at_first, *found]), at_first) or ()))
    for stream in picker.catalog:
        choices.tick(stream, stream.name in ticked)
    for stream in choices.streams()[:_STREAMS_WITH_FORMS]:
        _stream_forms(picker, stream, z)
    _plugin_forms(picker.chain, picker.host, z, scoped=True)
    language = _one_of(z, "Write as", LANGUAGES, "python")
    wants_preview = _ticked(z, "Preview", [("rows", "Show a few rows")], [])
    html = rendering.heading("Catalog", picker.title, picker.summary()) + rendering.catalog(choices)
    previews = []
    try:
        html += rendering.code(picker.shown_text(language))
        if wants_preview:
            previews = [picker.preview(s.name) for s in choices.streams()[:_STREAMS_WITH_FORMS]]
    except TransportError as error:
        html += rendering.problem(str(error))
    _html(rendering.styled(html))
    for frame in previews:
        _table(frame, z)


def _labelled(names: list[str]) -> list[tuple[str, str]]:
    return [(name, name) for name in dict.fromkeys(names)]


def _stream_forms(picker: Picker, stream: transport.Stream, z: Any) -> None:
    choices = picker.choices
    how = choices.replication(stream)
    methods = {method: METHOD_LABELS.get(method, method) for method in choices.methods(stream)}
    method, key = _one_of(z, f"{stream.name}: replication", methods, how.method), None
    if method == INCREMENTAL and (keys := choices.keys(stream)):
        key = _one_of(
            z, f"{stream.name}: replication key", dict(_labelled(keys)), how.key or keys[0]
        )
    if (method, key) != (how.method, how.key):
        choices.replicate(stream, method, key)
    locked = choices.locked(stream)
    options = [
        (c.name, f"{c.name} ({c.type}{', personal' if looks_personal(c.name) else ''})")
        for c in stream.columns
        if c.inclusion != "unsupported" and c.name not in locked
    ]
    offered = {name for name, _ in options}
    at_first = [name for name in choices.fields(stream) if name in offered]
    kept = _ticked(z, f"{stream.name}: fields", options, at_first)
    choices.tick_fields(stream, kept, True)
    choices.tick_fields(stream, offered.difference(kept), False)


def _plugin_forms(entries: list[chain.Entry], host: Host, z: Any, *, scoped: bool) -> None:
    """A menu for each step, and an empty one after the last."""
    given, names = entries.copy(), chain.plugin_names()
    entries.clear()
    position = 0
    while True:
        entry = given[position] if position < len(given) else {"use": ""}
        position += 1
        default = chain.title(entry)
        options = {"": "(none)", **dict(_labelled([*filter(None, [default]), *names]))}
        use = _one_of(z, f"Plugin {position}", options, default)
        if not use and position > len(given):
            return
        if not use:
            continue
        entries.append(entry := entry if use == default else {"use": use})
        for field in chain.fields(entry, host, scoped=scoped):
            label = f"Plugin {position}, {use}: {field.name}"
            if field.hidden:
                holders = dict(_labelled([field.text, *chain.secret_holders(host)]))
                text = _one_of(z, label, holders, field.text)
            else:
                text = str(z.textbox(label, field.text) or "")
            if text != field.text:
                chain.assign(entry, field, text, host)


def _bench(bench: Bench, z: Any) -> None:
    _plugin_forms(bench.chain, bench.host, z, scoped=False)
    bench.run()
    _html(bench._repr_html_())
