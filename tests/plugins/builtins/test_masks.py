import datetime as dt
import json
import random
import subprocess
from hashlib import sha256

import pyarrow as pa
import pytest

import transport
from tests.support.builtin_plugins import applied, as_table, pipeline_of, refusal
from tests.support.connectors import installed
from transport.values.json_values import python_values


def masked(values, kind, **more):
    others = more.pop("others", {})
    return applied({"v": values, **others}, {"use": "mask", "columns": "v", "type": kind, **more})[
        "v"
    ]


def digest(text):
    return sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("SET-NULL", [1, None], [None, None]),
        ("MASK-HIDDEN", ["a", None], ["hidden", "hidden"]),
        ("MASK-NUMBER", [2.5, None], [0, 0]),
        ("HASH", ["a", "", None], [digest("a"), digest(""), None]),
        ("HASH-SKIP-FIRST-2", ["abcd", "a"], ["ab" + digest("cd"), "a" + digest("")]),
        ("MASK-STRING-SKIP-ENDS-2", ["abcdefg", "abcd", None], ["ab***fg", "****", None]),
        ("MASK-DATE", [dt.date(2024, 12, 31), None], [dt.date(2024, 1, 1), None]),
        ("MASK-DATE", [dt.datetime(1961, 5, 4, 3, 2, 1)], [dt.datetime(1961, 1, 1, 3, 2, 1)]),
        ("MASK-DATE", ["2024-05-06T07:08:09+02:00"], ["2024-01-01T07:08:09+02:00"]),
    ],
)
def test_each_transformation(kind, values, expected):
    assert masked(values, kind) == expected


def test_mask_date_keeps_the_local_time():
    summer = pa.array([dt.datetime(2024, 7, 1, 10)], pa.timestamp("us", "Europe/Berlin"))
    (moment,) = applied(pa.table({"v": summer}), {"use": "mask", "columns": {"v": "MASK-DATE"}})[
        "v"
    ]
    assert moment.isoformat() == "2024-01-01T12:00:00+01:00"


@pytest.mark.parametrize(
    ("test", "values"),
    [
        ({"equals": False}, [False, True, None]),
        ({"equals": False}, [0, 1, None]),
        ({"equals": 0}, [0.0, 0.5, None]),
        ({"equals": ""}, ["", "a", None]),
        ({"equals": None}, [None, "a", "b"]),
        ({"equals": "x"}, ["x", 1, {"x": 1}]),
        ({"equals": "2024-03-01"}, [dt.date(2024, 3, 1), dt.date(2024, 3, 2), None]),
        ({"regex_match": "b+$"}, ["abb", "ba", None]),
        ({"regex_match": "^12"}, [123, 312, None]),
        ({"field_path": "a/b", "equals": False}, [{"a": {"b": False}}, {"a": 1}, None]),
        ({"field_path": "a", "equals": 1}, ['{"a": 1}', '{"a": 2}', "a"]),
    ],
)
def test_a_condition_chooses_the_first_row(test, values):
    when = [{"column": "c", **test}]
    assert masked(list("abc"), "MASK-HIDDEN", when=when, others={"c": values}) == [
        "hidden",
        "b",
        "c",
    ]


def test_all_conditions_must_hold():
    when = [{"column": "a", "equals": 1}, {"column": "b", "equals": 1}]
    others = {"a": [1, 1, 0], "b": [0, 1, 1]}
    assert masked([7, 8, 9], "SET-NULL", when=when, others=others) == [7, None, 9]


def test_field_paths_reach_into_objects_and_lists():
    people = [
        {"name": "Ana", "kin": [{"mail": "a"}, {"mail": "b", "n": 2**60}], "home": {"zip": "1"}},
        {"other": 1.5},
        None,
    ]
    assert masked(people, "HASH", field_paths=["kin/mail", "home/*"]) == [
        {
            "name": "Ana",
            "kin": [{"mail": digest("a")}, {"mail": digest("b"), "n": 2**60}],
            "home": {"zip": digest("1")},
        },
        {"other": 1.5},
        None,
    ]


def test_the_callers_objects_are_not_changed():
    import pandas as pd

    frame = pd.DataFrame({"v": [{"a": "x"}]})
    plugin = {"use": "mask", "column": "v", "type": "SET-NULL", "field_paths": "a"}
    assert pipeline_of(plugin).on_frame(frame, "t").v[0] == {"a": None}
    assert frame.v[0] == {"a": "x"}


@pytest.mark.parametrize(
    ("values", "entry", "said"),
    [
        ([19610504], {"type": "HASH"}, "takes text, not integer"),
        ([{"a": 19610504}], {"type": "HASH", "field_paths": ["a"]}, "takes text"),
        (["May 1961"], {"type": "MASK-DATE"}, "not an ISO 8601 date"),
        (["1961"], {"type": "HASHH"}, "Did you mean 'HASH'"),
        (["1961"], {"type": "HASH-SKIP-FIRST-12"}, "n is 1 to 9"),
        (["1961"], {}, "'type': 'HASH'"),
        (["1961"], {"type": "HASH", "when": [{"column": "x", "equals": 1}]}, "no column 'x'"),
        (["1961"], {"type": "HASH", "when": [{"column": "v", "equal": 1}]}, "mean 'equals'"),
        (["1961"], {"type": "HASH", "when": [{"column": "v"}]}, "regex_match"),
        (["1961"], {"type": "HASH", "when": [{"column": "v", "regex_match": "("}]}, "regular"),
    ],
)
def test_what_cannot_be_masked_is_refused(values, entry, said):
    message = refusal({"v": values}, {"use": "mask", "transformations": [{"column": "v", **entry}]})
    assert said in message
    assert "1961" not in message


def generated_case(rng):
    """Rows and transformations that stay clear of the cases in which PipelineWise leaks."""

    def text():
        return "".join(rng.choices("ab Z9é漢😀", k=rng.randrange(12)))

    def moment():
        at = dt.datetime(1950, 1, 1) + dt.timedelta(seconds=rng.randrange(3 * 10**9))
        at = at.replace(microsecond=rng.choice([0, 120000]))
        return rng.choice(
            [str(at.date()), str(at), f"{at.isoformat()}Z", f"{at.isoformat()}-03:30"]
        )

    def maybe(value):
        return None if rng.random() < 0.15 else value

    rows = [
        {
            "text": maybe(text()),
            "note": maybe(text()),
            "count": maybe(rng.randrange(4)),
            "price": maybe(rng.randrange(10**6) / 100),
            "seen": maybe(moment()),
            "group": rng.choice(["red", "green", "grey"]),
            "flag": maybe(rng.random() < 0.5),
            "doc": {"kind": rng.choice("xy"), "in": {"text": text(), "list": [text(), "z"]}}
            | rng.choice([{}, {"seen": moment(), "n": rng.randrange(9)}]),
        }
        for _ in range(60)
    ]
    n = rng.randint(1, 9)
    for_text = ["HASH", "MASK-HIDDEN", f"HASH-SKIP-FIRST-{n}", f"MASK-STRING-SKIP-ENDS-{n}"]
    rules = [
        {"column": "text", "type": rng.choice(for_text)},
        {"column": "note", "type": rng.choice([*for_text, "SET-NULL"])},
        {"column": "count", "type": rng.choice(["MASK-NUMBER", "SET-NULL"])},
        {"column": "price", "type": "MASK-NUMBER"},
        {"column": "seen", "type": "MASK-DATE"},
        {"column": "doc", "type": rng.choice(for_text), "field_paths": ["in/text", "in/list/0"]},
        {"column": "doc", "type": "MASK-DATE", "field_paths": ["seen"]},
        {"column": "doc", "type": rng.choice(["MASK-NUMBER", "SET-NULL"]), "field_paths": ["n"]},
    ]
    tests = [
        {"column": "group", "equals": "red"},
        {"column": "group", "regex_match": "re[ey]"},
        {"column": "count", "equals": 2},
        {"column": "flag", "equals": True},
        {"column": "doc", "field_path": "kind", "equals": "x"},
        {"column": "doc", "field_path": "in/text", "regex_match": "[aZ]"},
    ]
    rng.shuffle(rules)
    return rows, [rule | {"when": rng.sample(tests, rng.randrange(3))} for rule in rules]


@pytest.mark.slow
def test_mask_agrees_with_pipelinewise(tmp_path):
    program = installed("pipelinewise-transform-field==2.3.0") / "transform-field"
    rng = random.Random(7)
    cases = {f"s{number}": generated_case(rng) for number in range(40)}
    types = {"count": "integer", "price": "number", "flag": "boolean", "doc": "object"}
    messages, config = [], []
    for stream, (rows, rules) in cases.items():
        fields = {name: {"type": ["null", types.get(name, "string")]} for name in rows[0]}
        fields["seen"]["format"] = "date-time"
        schema = {"type": "object", "properties": fields}
        messages += [{"type": "SCHEMA", "stream": stream, "schema": schema, "key_properties": []}]
        messages += [{"type": "RECORD", "stream": stream, "record": row} for row in rows]
        config += [
            {**rule, "tap_stream_name": stream, "field_id": rule["column"]} for rule in rules
        ]
    (tmp_path / "config.json").write_text(json.dumps({"transformations": config}))
    done = subprocess.run(
        [program, "--config", tmp_path / "config.json"],
        input="\n".join(map(json.dumps, messages)),
        capture_output=True,
        text=True,
        check=True,
    )
    printed = [json.loads(line) for line in done.stdout.splitlines()]

    for stream, (rows, rules) in cases.items():
        theirs = [m["record"] for m in printed if m["type"] == "RECORD" and m["stream"] == stream]
        table = as_table({name: [row[name] for row in rows] for name in rows[0]})
        pipeline = pipeline_of({"use": "mask", "transformations": rules})
        ours = pipeline.on_table(table, stream, piece=True)
        assert theirs != rows
        for name in rows[0]:
            assert python_values(ours[name]) == [record[name] for record in theirs], rules


@pytest.mark.parametrize(
    ("who", "settings", "reason"),
    [
        ({"SSN": "078"}, {"field_paths": "ssn"}, "nearly names a field"),
        ({"ids": {"ssn": "078"}}, {"field_paths": "ids.ssn"}, "nearly names a field"),
        ({"ids": '{"ssn": "078"}'}, {"field_paths": "ids/ssn"}, "held as text"),
        ("078", {"when": {"column": "ward", "equals": ["a", "b"]}}, "takes one value"),
    ],
)
def test_a_slip_that_would_mask_nothing_is_an_error(tmp_path, who, settings, reason):
    plugin = {"use": "mask", "columns": "who", "type": "SET-NULL", **settings}
    with pytest.raises(transport.PluginError, match=reason):
        transport.get.writer(tmp_path / "out.jsonl").write(
            [{"ward": "a", "who": who}], plugins=[plugin]
        )
