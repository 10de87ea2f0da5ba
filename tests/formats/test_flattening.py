import pyarrow as pa
import pytest

from transport.errors import DataError
from transport.formats.flattening import flatten
from transport.values.json_values import json_column, python_values

PEOPLE = [{"zip": "00501", "home": {"door": 2**60}, "tags": ["a"]}, None]


def flat(table, *level):
    table = flatten(table, *level)
    return {name: python_values(table[name]) for name in table.column_names}


@pytest.mark.parametrize("make", [json_column, pa.array])
def test_levels(make):
    table = pa.table({"id": [1, 2], "p": make(PEOPLE)})
    common = {"id": [1, 2], "p__zip": ["00501", None], "p__tags": [["a"], None]}
    assert flat(table) == common | {"p__home__door": [2**60, None]}
    assert flat(table, 1) == common | {"p__home": [{"door": 2**60}, None]}
    assert flatten(table, 1)["p__home"].type == flatten(table)["p__tags"].type == pa.json_()
    assert flatten(table, 0) == table


def test_values_among_objects_are_kept():
    assert flat(pa.table({"p": json_column([{"a": 1}, 5])})) == {"p": [None, 5], "p__a": [1, None]}


def test_long_names_become_distinct_short_ones():
    first, second = ({"é" * 40 + end: 1} for end in "ab")
    names = flatten(pa.table({"p": json_column([first | second])})).column_names
    assert len(set(names)) == 2
    assert all(len(name.encode()) <= 63 for name in names)
    assert flatten(pa.table({"p": json_column([second])})).column_names == names[1:]


def test_a_clash_of_names():
    with pytest.raises(DataError, match="'p__a'"):
        flatten(pa.table({"p__a": [1], "p": json_column([{"a": 2}])}))
