import pandas as pd
import pytest

import transport
from transport.plugins.changes import compare


def outcomes(plugin):
    result = transport.check_plugin(plugin)
    return result.ok, [check.outcome for check in result.checks]


def test_a_tidy_plugin_passes_everything():
    assert outcomes(lambda frame: frame.assign(one=1)) == (True, ["pass"] * 5)


def test_fragile_plugins_are_warned_about_and_not_failed():
    def fragile(frame):
        frame["initial"] = [name[0] for name in frame["name"]]
        frame["first"] = frame["id"].iloc[0]
        return frame

    assert outcomes(fragile) == (True, ["pass", "warn", "warn", "warn", "warn"])


def test_a_broken_per_chunk_promise_fails():
    @transport.Plugin(per_chunk=True)
    def centred(frame):
        return frame.assign(age=frame["age"] - frame["age"].mean())

    assert outcomes(centred) == (False, ["pass", "pass", "pass", "pass", "fail"])


def test_failing_on_the_data_keeps_the_traceback():
    result = transport.check_plugin(lambda frame: frame["ssn"])
    assert not result.ok
    assert 'frame["ssn"]' in result.traceback


def test_an_unknown_plugin_raises():
    with pytest.raises(transport.PluginError, match="plugin-add demo"):
        transport.check_plugin("demo.x")


def test_changes_follow_rows_through_a_filter():
    before = pd.DataFrame({"id": [1, 2, 3], "name": ["a", "b", "c"], "x": 0})
    changes = compare(before, pd.DataFrame({"id": [3, 1], "name": ["c", "*"], "y": 0}))
    assert changes.origins == [2, 0]
    assert changes.lines() == [
        "added column y",
        "dropped column x",
        "name: 1 value changed",
        "3 rows became 2",
    ]


def test_a_summary_is_shown_as_it_would_be_written():
    result = transport.check_plugin(lambda frame: frame.groupby("zip").agg({"age": ["min", "max"]}))
    assert result.ok
    assert list(result.after) == ["zip", "age_min", "age_max"]


def test_a_draft_is_tried_without_being_stored(tmp_path):
    draft = tmp_path / "draft.py"
    draft.write_text("import transport\nfirst = transport.Plugin('first')(lambda f: f.head(1))")
    assert len(transport.check_plugin("new@first", drafts={"new": draft}).after) == 1
    with pytest.raises(transport.PluginError, match="alias 'new'"):
        transport.check_plugin("new@first")
