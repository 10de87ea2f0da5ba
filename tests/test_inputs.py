import pandas as pd
import pyarrow.parquet as pq
import pytest

import transport
from transport.errors import SettingsError


@pytest.mark.parametrize(
    ("data", "message"),
    [({"a": [1, 2], "b": [1]}, "differ in length"), ([(1, 2)], "list of int values")],
)
def test_what_is_not_a_table_is_refused(tmp_path, data, message):
    with pytest.raises(SettingsError, match=message):
        transport.get.writer(tmp_path / "out.csv").write(data)


def test_a_value_that_a_plugin_removes_leaves_the_categories(tmp_path):
    frame = pd.DataFrame({"s": pd.Categorical(["a", "hidden"], ["unused", "hidden", "a"])})
    path = tmp_path / "out.parquet"
    transport.get.writer(path).write(frame, plugins=[lambda rows: rows[rows.s == "a"]])
    assert "hidden" not in pq.read_table(path)["s"].chunk(0).dictionary.to_pylist()
