import datetime as dt
from decimal import Decimal

import pandas as pd
import pytest

from tests.support.builtin_plugins import applied, pipeline_of, refusal
from transport.plugins.builtins import BUILTINS

PEOPLE = {"id": [1, 2, None], "name": ["Ana", None, "Cy"], "tags": [{"a": 1}, None, [2]]}


def test_every_built_in_is_listed():
    assert set(BUILTINS) == {
        *("keep", "drop", "rename", "cast", "flatten", "dedupe", "autoincrement", "mask"),
        *("pseudonymize", "shift_dates", "year_only", "cap_age", "zip3"),
        *("encrypt", "decrypt", "deidentify"),
    }


def test_keep_orders_and_drop_removes():
    assert list(applied(PEOPLE, {"use": "keep", "columns": ["name", "id"]})) == ["name", "id"]
    assert applied(PEOPLE, {"use": "drop", "columns": "name"}) == {
        "id": PEOPLE["id"],
        "tags": PEOPLE["tags"],
    }


def test_rename_swaps_names():
    result = applied(PEOPLE, {"use": "rename", "columns": {"id": "name", "name": "id"}})
    assert list(result.items())[:2] == [("name", PEOPLE["id"]), ("id", PEOPLE["name"])]


@pytest.mark.parametrize(
    ("plugin", "said"),
    [
        ({"use": "keep", "columns": ["nme"]}, "Did you mean 'name'"),
        ({"use": "drop", "columns": ["Name"]}, "Did you mean 'name'"),
        ({"use": "drop", "columns": []}, "a list of names"),
        ({"use": "drop", "columns": list(PEOPLE)}, "No column would be left"),
        ({"use": "rename", "columns": {"idd": "x"}}, "no column 'idd'"),
        ({"use": "rename", "columns": {"id": "name"}}, "both be named 'name'"),
        ({"use": "rename", "columns": ["id"]}, "{old name: new name}"),
        ({"use": "cast", "columns": ["id"]}, "{name: type}"),
        ({"use": "cast", "columns": {"name": "integer"}}, "'name', row 1"),
        ({"use": "flatten", "columns": "tag"}, "no column 'tag'"),
        ({"use": "dedupe", "columns": "i"}, "no column 'i'"),
        ({"use": "dedupe", "keep": "all"}, "'first' or 'last'"),
        ({"use": "autoincrement", "column": "id"}, "already a column 'id'"),
    ],
)
def test_mistakes_are_named(plugin, said):
    message = refusal(PEOPLE, plugin)
    assert said in message
    assert "Ana" not in message


def test_cast_changes_no_value():
    data = {"n": ["7", None], "day": ["2024-02-29", None], "cost": ["12345678901234567.89", "1"]}
    types = {"n": "integer", "day": "date", "cost": "decimal"}
    assert applied(data, {"use": "cast", "columns": types}) == {
        "n": [7, None],
        "day": [dt.date(2024, 2, 29), None],
        "cost": [Decimal("12345678901234567.89"), 1],
    }
    assert "row 2" in refusal({"n": [1.0, 2.75]}, {"use": "cast", "columns": "n", "type": int})
    rounded = {"use": "cast", "types": {"n": "int"}, "round": True}
    assert applied({"n": [1.0, 2.75]}, rounded) == {"n": [1, 3]}


def test_flatten_has_every_key_of_every_row():
    data = {"id": [1, 2, 3], "a": [{"b": {"c": 1}}, None, {"d": 2**60}]}
    assert applied(data, "flatten") == {
        "id": [1, 2, 3],
        "a__b__c": [1, None, None],
        "a__d": [None, None, 2**60],
    }
    assert applied(data, {"use": "flatten", "max_level": 1})["a__b"] == [{"c": 1}, None, None]
    assert "Two columns" in refusal({**data, "a__d": [1, 2, 3]}, "flatten")


def test_dedupe_compares_nulls_and_objects():
    data = {"k": [None, 1, None, 1], "v": [{"a": 1, "b": 2}, [1], {"b": 2, "a": 1}, [2]]}
    assert applied(data, "dedupe")["k"] == [None, 1, 1]
    assert applied(data, {"use": "dedupe", "columns": "k", "keep": "last"})["v"][1] == [2]
    assert applied({"k": []}, "dedupe") == {"k": []}


def test_autoincrement_counts_on_across_chunks():
    assert applied(PEOPLE, "autoincrement")["_id"] == [1, 2, 3]
    assert applied(PEOPLE, {"use": "autoincrement", "column": "n", "start": 0})["n"] == [0, 1, 2]


def test_partitions_share_no_id():
    ids = []
    for index in range(3):
        plugin = BUILTINS["autoincrement"]()
        plugin.on_partition(index)
        ids += [n for _ in range(2) for n in plugin(pd.DataFrame({"a": [1, 2]}))["_id"]]
    assert ids == sorted(set(ids))
    assert plugin.unrepeatable() == ["_id"]


def test_a_column_cannot_hide_in_the_index():
    frame = pd.DataFrame({"ssn": ["123-45-6789"], "ward": ["A"]}).set_index("ssn")
    result = pipeline_of({"use": "keep", "columns": "ward"}).on_frame(frame, "t")
    assert "6789" not in result.to_csv()
