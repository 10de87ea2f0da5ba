import datetime as dt
import gzip
import json
import math
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.singer import CASES, lines, record, schema, state
from transport import DataError, TransportError
from transport.contract import Activation, Batch, Checkpoint
from transport.formats.singer import decoder, messages, records
from transport.formats.singer.decoder import Decoder, Decoding, Route
from transport.formats.singer.encoder import Encoder
from transport.formats.singer.schema import layout_of
from transport.values.json_values import json_column, python_values
from transport.values.unify import concat


def events(text, block=1 << 20, **decoding):
    blocks = [text[at : at + block] for at in range(0, len(text), block)]
    return list(Decoder(Decoding(**{"hold_seconds": 600, **decoding})).events(blocks))


def table(*given, **decoding):
    return concat([e.data for e in events(lines(*given), **decoding) if isinstance(e, Batch)])


def values(data):
    return {name: python_values(data[name]) for name in data.column_names}


def test_a_state_after_every_record_still_gives_one_batch():
    pairs = [m for n in range(500) for m in (record(id=n), state(n=n))]
    batch, checkpoint = events(lines(schema(id="integer"), *pairs), block=100)
    assert batch.data["id"].to_pylist() == list(range(500))
    assert checkpoint == Checkpoint({"n": 499})


def test_a_checkpoint_comes_after_exactly_the_rows_before_it(monkeypatch):
    monkeypatch.setattr(decoder, "_BATCH_BYTES", 2000)
    given = [schema("a", id="integer"), schema("b", id="integer")]
    for n in range(1, 400):
        given += [record("ab"[n % 2], id=n), *([state(rows=n)] if n % 7 == 0 else [])]
    *found, last = events(lines(*given), block=300)
    rows, checked = 0, 0
    for event in found:
        if isinstance(event, Batch):
            rows += len(event.data)
        else:
            assert event.state == {"rows": rows}
            checked += 1
    assert (rows, last) == (399, Checkpoint({"rows": 399}))
    assert checked > 5


def test_an_empty_state_is_no_checkpoint():
    found = events(lines(state(n=1), state(), {"type": "STATE", "value": None}))
    assert found == [Checkpoint({"n": 1})]


def test_an_activation_keeps_its_place_among_versions():
    found = events((CASES / "activate_version.jsonl").read_bytes())
    assert [(type(e), e.version) for e in found[:4]] == [
        (Batch, 1), (Activation, 1), (Batch, 2), (Activation, 2),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "line",
    [
        b'{"type":"RECORD","stream":"t","record":{"id":\n',
        b'progress...{"type":"RECORD","stream":"t","record":{"id":1}}\n',
        b'{"type":"RECORD","stream":"t","record":{"id":"\xff"}}\n',
        b'{"type":"RECORD","stream":"t","record":[1]}\n',
        b'{"type":"RECORD","stream":"t"}\n',
        b'{"type":"RECORD","record":{"id":1}}\n',
        b'{"stream":"t","record":{"id":1}}\n',
        b'{"type":"RECORD","stream":"t","record":{"id":1},"version":"one"}\n',
        b'{"type":"RECORD","stream":"t","record":{"id":' + b"[" * 100_000 + b"]" * 100_000 + b"}}",
    ],
    ids=range(9),
)
def test_a_line_that_would_lose_a_row_fails(line):
    with pytest.raises(DataError):
        events(lines(schema(id="integer"), line))


def test_a_line_has_a_limit(monkeypatch):
    monkeypatch.setattr(messages, "LONGEST_LINE", 1000)
    with pytest.raises(DataError, match="longer than"):
        events(b"x" * 5000, block=100)


def test_only_a_line_feed_ends_a_line():
    text = "a\u2028b\x85c"
    line = json.dumps(record(v=text), ensure_ascii=False).encode() + b"\r\n"
    assert table(b"\xef\xbb\xbf", schema(v="string"), line)["v"].to_pylist() == [text]


def test_infinities_are_kept_and_nan_is_null():
    rows = [record(v=v, s="Infinity") for v in (math.inf, -math.inf, math.nan, 1.5)]
    assert values(table(schema(v="number", s="string"), *rows)) == {
        "v": [math.inf, -math.inf, None, 1.5],
        "s": ["Infinity"] * 4,
    }


def test_types_come_from_unions_references_and_formats():
    message = schema(
        at={"anyOf": [{"type": "string", "format": "date-time"}, {"type": ["string", "null"]}]},
        day={"type": "string", "format": "date"},
        money={"type": ["null", "string"], "format": "singer.decimal"},
        count={"$ref": "#/definitions/count"},
        tree={"$ref": "#"},
        loop={"$ref": "#/properties/loop"},
        code="string",
    )
    message["schema"]["definitions"] = {"count": {"type": "integer"}}
    row = {"day": "2024-02-29", "money": "0.10", "count": 2.0, "tree": {"tree": {}}, "loop": 1}
    row |= {"at": "2024-01-01T00:00:00Z", "code": "2024-01-01"}
    (found,) = zip(*values(table(message, record(**row))).values(), strict=True)
    moment, day = dt.datetime(2024, 1, 1, tzinfo=dt.UTC), dt.date(2024, 2, 29)
    assert found == (moment, day, Decimal("0.10"), 2, {"tree": {}}, 1, "2024-01-01")


def test_flattening_keeps_declared_types_and_undeclared_members():
    inner = {"type": "object", "properties": {"at": {"type": "string", "format": "date"}}}
    outer = {"type": "object", "properties": {"in": inner, "zip": {"type": "string"}}}
    rows = [record(a={"in": {"at": "2024-01-02", "deep": {"x": 1}}, "tags": [1]}), record(a=None)]
    assert values(table(schema(a=outer), *rows, flatten_levels=2)) == {
        "a__in__at": [dt.date(2024, 1, 2), None],
        "a__zip": [None, None],
        "a__in__deep": [{"x": 1}, None],
        "a__tags": [[1], None],
    }


@pytest.mark.parametrize("form", ["plain", "gzip", "parquet"])
def test_batch_files_are_read_and_pruned(form, tmp_path):
    rows = [{"id": n, "ssn": "x", "day": "2024-01-02"} for n in range(50)]
    path = tmp_path / "a b%20c"
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        path.write_bytes(gzip.compress(lines(*rows)) if form == "gzip" else lines(*rows))
    encoding = {"format": "parquet" if form == "parquet" else "jsonl", "compression": "none"}
    found = table(
        schema(id="integer", ssn="string", day={"type": "string", "format": "date"}),
        record(id=-1),
        {"type": "BATCH", "stream": "t", "encoding": encoding, "manifest": [f"file://{path}"]},
        route=lambda name: Route(name, {("ssn",)}),
    )
    assert values(found) == {"id": list(range(-1, 50)), "day": [None] + [dt.date(2024, 1, 2)] * 50}


def test_a_cut_off_batch_file_fails(tmp_path):
    (path := tmp_path / "rows").write_bytes(gzip.compress(lines(*[{"id": 1}] * 50))[:-9])
    batch = {"type": "BATCH", "stream": "t", "encoding": {"format": "jsonl"}}
    with pytest.raises(DataError, match="cut off"):
        table(schema(id="integer"), batch | {"manifest": [path.as_uri()]})


def test_every_type_comes_back_from_its_messages():
    sent = pa.table(
        {
            "id": [1, 2**63 - 1],
            "float": [0.1 + 0.2, None],
            "decimal": pa.array([Decimal("12345678901234567890.10"), None], pa.decimal128(24, 2)),
            "text": ['"\\\n\0é', ""],
            "local": [dt.datetime(2024, 1, 1, 0, 0, 0, 1), None],
            "zoned": pa.array([1, None], pa.timestamp("ns", "UTC")),
            "day": [dt.date(1, 1, 1), None],
            "time": [dt.time(1, 2, 3, 4), None],
            "span": [dt.timedelta(hours=36), None],
            "bytes": [b"\0\xff", None],
            "json": json_column([{"a": [2**70]}, "text"]),
        }
    )
    encoder = Encoder()
    for copies in (1, 30):
        many = pa.concat_tables([sent] * copies)
        found = table(Encoder().schema("t", many, ["id"]), *encoder.records("t", many))
        assert found.schema == sent.schema
        assert values(found) == values(many)


def test_an_infinity_is_not_sent_as_null():
    encoder = Encoder()
    assert b'{"v":null}' in b"".join(encoder.records("t", pa.table({"v": [math.nan]})))
    with pytest.raises(DataError, match="'v' of 't', row 3"):
        list(encoder.records("t", pa.table({"v": [1.0, -math.inf]})))


def _quoted(texts):
    return texts.map(json.dumps)


NUMBERS = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.integers(-(10**20), 10**20).map(str),
    st.from_regex(r"-?[1-9][0-9]{0,20}\.[0-9]{0,12}[1-9]([eE]-?[0-9]{1,2})?", fullmatch=True),
    st.sampled_from(["0", "0.0", "1e-400", "4.9e-324", "1e400", "9007199254740993"]),
)
MOMENTS = ["2024-01-01T10:00:00+05:00", "2024-01-01T10:00:00.123456789Z", "2024-01-01 10:00:00"]
DECLARED = [
    ({"type": "integer"}, st.integers(-(2**63), 2**63 - 1).map(str)),
    ({"type": "number"}, NUMBERS),
    ({"type": "number"}, st.floats(-1e9, 1e9).map(repr)),
    ({"type": "boolean"}, st.sampled_from(["true", "false"])),
    ({"type": "string"}, _quoted(st.text() | st.just("door 12345678901234567890e-400,"))),
    ({"type": "string", "format": "date-time"}, _quoted(st.sampled_from([*MOMENTS, ""]))),
    ({"type": "string", "format": "singer.decimal"}, _quoted(NUMBERS)),
    ({"type": "object"}, NUMBERS.map('{{"a": [{}]}}'.format)),
    ({}, _quoted(st.text()) | st.just("1")),
]


@settings(max_examples=150)
@given(st.data())
def test_the_fast_paths_agree_with_the_row_wise_path(data):
    fields = dict(enumerate(data.draw(st.lists(st.sampled_from(DECLARED), min_size=1, max_size=3))))
    layout = layout_of({"properties": {f"c{n}": declared for n, (declared, _) in fields.items()}})
    misfits = data.draw(st.sampled_from([[], [], ['"007"'], ["2.75"], ["true"], ["[1]"]]))
    odd = st.sampled_from(["null", *misfits])
    members = {n: own | odd for n, (_, own) in fields.items()}
    alike, space = data.draw(st.booleans()), data.draw(st.sampled_from(["", " "]))
    row = st.fixed_dictionaries(members) if alike else st.fixed_dictionaries({}, optional=members)
    rows = [
        ("{" + f",{space}".join(f'"c{n}":{space}{v}' for n, v in found.items()) + "}").encode()
        for found in data.draw(st.lists(row, min_size=1, max_size=4))
    ]
    plain = values(records.by_row(rows, layout, "t"))
    for parse in (records.by_grid, records.by_struct):
        try:
            fast = parse(rows, layout)
        except records._MISFITS:
            continue
        assert fast is None or values(fast) == plain


def test_ordinary_records_take_the_fast_paths():
    layout = layout_of(schema(id="integer", share="number", note="string")["schema"])
    rows = lines(*({"id": n, "share": n / 7e5, "note": f"é, {n}"} for n in range(300)))
    rows = rows.splitlines()
    assert records.by_grid(rows, layout) == records.by_struct(rows, layout) is not None


def test_the_grid_takes_nothing_that_a_parser_reads_otherwise():
    chance, taken = random.Random(6), 0
    declared = schema(i="integer", f="number", b="boolean", s="string", e="string")
    layout = layout_of(declared["schema"])
    whole = [{"i": -n, "f": n / 8, "b": n > 1, "s": "a, b", "e": 'é"'} for n in range(3)]
    whole = lines(*whole, dict.fromkeys(layout)).splitlines()
    pieces = [*(bytes([b]) for b in b'{}[]",: \t\\\xff\0enx+-.019_'), b"", b'":', b"inf", b'""']
    for _ in range(2500):
        rows, n = list(whole), chance.randrange(len(whole))
        at = chance.randrange(len(rows[n]))
        rows[n] = rows[n][:at] + chance.choice(pieces) + rows[n][at + chance.randint(0, 2) :]
        try:
            fast = records.by_grid(rows, layout)
        except records._MISFITS:
            continue
        taken += fast is not None
        assert fast is None or fast == records.by_row(rows, layout, "t"), rows[n]
    assert taken > 50


def test_the_decoder_survives_fuzzing():
    chance = random.Random(6)
    many = [record(id=n, v=n / 3, at=MOMENTS[0], o={"k": [n]}) for n in range(25)]
    declared = schema(id="integer", v="number", at=DECLARED[5][0], o="object")
    seeds = [path.read_bytes() for path in sorted(CASES.iterdir())] + [lines(declared, *many)] * 8
    pieces = [*(bytes([b]) for b in b'{}[]",:\n\\\xff\0e-.9'), b"null", b"[]", b"{}", b"1e999"]
    outcomes = set()
    for _ in range(1500):
        text = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            if chance.random() < 0.5 and (colon := text.find(b":", at)) > 0:
                end = min(e for e in (text.find(b",", colon), text.find(b"}", colon)) if e)
                text[colon + 1 : max(end, colon + 1)] = chance.choice(pieces[-5:])
            else:
                text[at : at + chance.randint(0, 3)] = chance.choice(pieces)
        try:
            events(bytes(text), chance.choice([50, 5000]), flatten_levels=chance.randint(0, 1))
            outcomes.add("read")
        except TransportError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize("seed", range(4))
def test_runs_of_like_lines_give_what_single_lines_do(seed, separators):
    chance = random.Random(seed)
    oddities = [
        {"version": 2},
        {"stream": "u"},
        {"type": "STATE", "value": {"n": seed}},
        {"record": {"id": 1, "v": math.inf}},
        {"record": {"id": 1, "v": math.nan, "new": "}\n{"}},
        {"record": {}},
        {"time_extracted": "2024-01-01T00:00:00Z"},
        {"more": {"a": 1}},
    ]
    text = b""
    for n in range(2500):
        message = record(id=n, v=n / 8) | {"version": 1}
        message |= {"time_extracted": f"2024-01-01T00:00:00.{n:06}Z"} if seed % 2 else {}
        message |= chance.choice(oddities) if n % 170 == 169 else {}
        if message["type"] == "STATE":
            del message["record"]
        text += json.dumps(message, separators=separators).encode() + b"\n"
    assert len(list(messages.Parser().merged_messages(text))) < 100

    def outcome(block):
        found = events(text, block, route=lambda name: Route(name, schema=declared))
        return [(e.stream, e.version, values(e.data)) if isinstance(e, Batch) else e for e in found]

    declared = schema(id="integer", v="number")["schema"]
    assert outcome(1 << 20) == outcome(1000)


def test_a_broken_line_within_a_run_fails():
    whole = lines(*(record(id=n) for n in range(3000)))
    with pytest.raises(DataError, match="not valid JSON"):
        events(whole.replace(b'{"id": 2000}', b'{"id": {"a": 1}'), route=Route)
