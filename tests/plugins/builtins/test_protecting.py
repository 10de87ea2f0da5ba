import datetime as dt
import hmac
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.builtin_plugins import KEY, OTHER_KEY, applied, as_table, pipeline_of, refusal
from transport.frames import to_frame
from transport.plugins.builtins import BUILTINS
from transport.values.json_values import python_values

PSEUDONYMIZE = {"use": "pseudonymize", "columns": "v", "key": KEY}
SHIFT = {"use": "shift_dates", "columns": "v", "subject": "who", "key": KEY}
ENCRYPT = {"use": "encrypt", "columns": "v", "key": KEY}
DECRYPT = {**ENCRYPT, "use": "decrypt"}
DAY = dt.date(2024, 3, 1)
PINNED_DAY = dt.date(2024, 5, 14)


def result(values, plugin, **others):
    plugin = {"use": plugin, "columns": "v"} if isinstance(plugin, str) else plugin
    return applied({"v": values, **others}, plugin)["v"]


def reference(text):
    return hmac.new(KEY.encode(), text.encode(), "sha256").hexdigest()[:32]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([123], "123"),
        ([123.0, 0.5], "123"),
        (["123"], "123"),
        (["123   "], "123"),
        ([b"123"], "123"),
        ([Decimal("123.00")], "123"),
        ([123.0, "x", True], "123"),
        (["00123"], "00123"),
        ([2**63 + 1], str(2**63 + 1)),
        ([1e15], "1000000000000000"),
        ([1e15, 0.5], "1000000000000000"),
        ([-0.0, 0.5], "0"),
        ([1e-7], "0.0000001"),
        ([Decimal("1.50")], "1.5"),
        ([Decimal(1200)], "1200"),
        (["Zoe\u0308"], "Zoë"),
        ([uuid.UUID(int=5)], str(uuid.UUID(int=5))),
        ([DAY], "2024-03-01"),
        ([dt.datetime(2024, 3, 1)], "2024-03-01"),
    ],
)
def test_one_identifier_has_one_pseudonym(values, text):
    pseudonyms = result([*values, None], PSEUDONYMIZE)
    assert (pseudonyms[0], pseudonyms[-1]) == (reference(text), None)


def test_blanks_do_not_become_one_patient():
    assert result(["", "  ", None], PSEUDONYMIZE) == [None] * 3
    assert result([float("nan"), 1.0], PSEUDONYMIZE) == [None, reference("1")]


def test_categories_and_several_chunks_are_pseudonymized():
    column = pa.chunked_array([["a", "b"], [], ["c", "a", None]], pa.string())
    expected = [*map(reference, "abca"), None]
    assert applied(pa.table({"v": column}), PSEUDONYMIZE)["v"] == expected
    assert applied(pa.table({"v": column.dictionary_encode()}), PSEUDONYMIZE)["v"] == expected


def test_the_key_decides_and_its_final_newline_does_not():
    assert result([1], {**PSEUDONYMIZE, "key": OTHER_KEY}) != [reference("1")]
    assert result([1], {**PSEUDONYMIZE, "key": KEY + "\n"}) == [reference("1")]
    assert result([1], {**PSEUDONYMIZE, "key": KEY.encode()}) == [reference("1")]


@pytest.mark.parametrize("plugin", [PSEUDONYMIZE, SHIFT, ENCRYPT, DECRYPT])
@pytest.mark.parametrize("key", ["", None, " " * 40, "hunter2", "ab" * 20, "${THE_STUDY_SECRET}"])
def test_weak_keys_are_refused(plugin, key):
    assert "'key'" in refusal({"v": [DAY], "who": [1]}, {**plugin, "key": key})


@pytest.mark.parametrize(
    ("plugin", "good", "bad", "hidden"),
    [
        (PSEUDONYMIZE, "a", {"ssn": "078-05-1120"}, "1120"),
        (PSEUDONYMIZE, 1.0, 12345678901234567890.0, "2345"),
        (SHIFT, "2024-01-01", "born 4 May 1961", "1961"),
        (SHIFT, "2024-01-01", "2024-01-01 Ana Silva", "Silva"),
        (SHIFT, "2024-01-01", "1961-02-30", "1961"),
        (SHIFT, None, 19610504, "1961"),
        (SHIFT, DAY, dt.date.max, "9999"),
        ({"use": "year_only", "columns": "v"}, "2024-01-01", "05/04/1961", "1961"),
        ({"use": "cap_age", "columns": "v"}, "12", "ninety-four", "ninety"),
        ({"use": "cap_age", "columns": "v"}, None, DAY, "2024"),
        ({"use": "zip3", "columns": "v"}, "02134", "SW1A 1AA", "SW1A"),
        ({"use": "zip3", "columns": "v"}, "02134", "3601", "3601"),
        ({"use": "zip3", "columns": "v"}, 2134.0, 2134.5, "2134"),
        ({"use": "zip3", "columns": "v"}, 2134, 213456, "2134"),
        (DECRYPT, None, "Ana Silva", "Silva"),
    ],
)
def test_an_unfit_value_is_located_and_not_shown(plugin, good, bad, hidden):
    message = refusal({"v": [good, good, bad, good], "who": [1] * 4}, plugin)
    assert "column 'v', row 3" in message
    assert hidden not in message
    assert "no column 'v'" in refusal({"V": [good], "who": [1]}, plugin)


def test_offsets_are_never_zero_and_go_both_ways():
    table = as_table({"v": [DAY] * 300, "who": list(range(300))})
    shifted = pipeline_of({**SHIFT, "max_days": 2}).on_table(table, "t", piece=False)
    assert {(day - DAY).days for day in shifted["v"].to_pylist()} == {-2, -1, 1, 2}


def test_stored_offsets_and_fingerprints_do_not_move():
    assert result([DAY], SHIFT, who=[123]) == [PINNED_DAY]
    assert BUILTINS["pseudonymize"]("v", KEY).fingerprint() == "70d71eb8a61b0676"


@given(
    st.lists(
        st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)), min_size=1, max_size=3
    ),
    st.integers(0, 10**12),
)
def test_a_subject_has_one_offset_in_every_type(moments, subject):
    offset = result([DAY], SHIFT, who=[subject])[0] - DAY
    moved = [moment + offset for moment in moments]
    assert result(moments, SHIFT, who=[str(subject)] * len(moments)) == moved
    texts = [moment.isoformat() + "+05:30" for moment in moments]
    shifted = result(texts, SHIFT, who=[float(subject)] * len(moments))
    assert shifted == [moment.isoformat() + "+05:30" for moment in moved]


def test_intervals_survive_a_change_of_clocks():
    zone = ZoneInfo("America/New_York")
    moments = [dt.datetime(2024, month, 9, 2, 30, tzinfo=zone) for month in (3, 7, 11)]
    table = pa.table({"v": pa.array(moments, pa.timestamp("us", zone.key)), "who": [1] * 3})
    after = applied(table, SHIFT)["v"]
    assert (
        len({new.timestamp() - old.timestamp() for new, old in zip(after, moments, strict=True)})
        == 1
    )


def test_the_order_of_pseudonymize_and_shift_dates_does_not_matter():
    data, hide = {"v": [DAY] * 3, "who": [1, 2, 3]}, {**PSEUDONYMIZE, "columns": "who"}
    assert applied(data, hide, SHIFT) == applied(data, SHIFT, hide)


def test_a_date_needs_a_subject():
    assert "row 2: its subject, 'who', is empty" in refusal(
        {"v": [DAY] * 2, "who": [1, None]}, SHIFT
    )
    assert result([None, DAY], SHIFT, who=[None, 1])[0] is None


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_missing_times_stay_missing_whichever_way_they_would_move(unit):
    times = pd.to_datetime(["2024-03-01 01:02:03", *[None] * 20]).as_unit(unit)
    frame = pd.DataFrame({"v": times, "who": range(123, 144)})
    shifted = pipeline_of(SHIFT).on_frame(frame, "t").v
    assert shifted[0] == pd.Timestamp(f"{PINNED_DAY} 01:02:03")
    assert shifted[1:].isna().all()


def test_listed_placeholders_stay():
    plugin = {**SHIFT, "unshifted": ["9999-12-31"]}
    assert result([dt.date.max, DAY], plugin, who=[1, 123]) == [dt.date.max, PINNED_DAY]


def test_year_only():
    assert result([dt.date(1961, 5, 4), None], "year_only") == [1961, None]
    texts = ["1961", "1962-05", "1963-12-31T23:30:00-05:00", ""]
    assert result(texts, "year_only") == [1961, 1962, 1963, None]
    eve = pa.array([dt.datetime(2024, 1, 1, 2)], pa.timestamp("us", "America/New_York"))
    assert applied(pa.table({"v": eve}), {"use": "year_only", "columns": "v"}) == {"v": [2023]}


def test_cap_age():
    assert result([89, 90, 104, None], "cap_age") == [89, 90, 90, None]
    assert result([89.9, 90.5], "cap_age") == [89.9, 90]
    assert result([Decimal("0.5"), Decimal("101.5")], "cap_age") == [0.5, 90]
    assert result(["7", " 95", ""], "cap_age") == ["7", "90", None]
    assert result([95, "96", None], "cap_age") == [90, "90", None]


def test_zip3():
    codes = ["02134", "94110-1234", "941101234", "03601", "06390", "20500", "", None]
    assert result(codes, "zip3") == ["021", "941", "941", "000", "000", "000", None, None]
    assert result([2134, 3601, 501, 21341234], "zip3") == ["021", "000", "005", "021"]
    assert result([2134.0, None], "zip3") == ["021", None]
    assert result([2134, "94110-1234"], "zip3") == ["021", "941"]
    own = {"use": "zip3", "columns": "v", "restricted": ["021"]}
    assert result(["02134", "03601"], own) == ["000", "036"]


@pytest.mark.parametrize(
    "values",
    [
        ["", "Zoë: \0", "x" * 100],
        [0, -(2**63), 2**53 + 1],
        [2**64 - 1],
        [0.1, 1e300, float("inf"), 123.0],
        [True, False],
        [Decimal("12345678901234567.89")],
        [b"\x80\0\0", b""],
        [DAY],
        [dt.datetime(2024, 3, 1, 1, 2, 3, 4)],
        [pd.Timestamp("2024-03-01 01:02:03.000000004")],
        [dt.datetime(2024, 3, 1, 1, tzinfo=dt.UTC)],
        [dt.time(1, 2, 3)],
        [dt.timedelta(hours=36)],
        [{"a": [1, 2**60]}, "text", 5],
        [[1, 2], []],
    ],
)
def test_decrypt_gives_back_values_and_types(values):
    restored = applied({"v": [None, *values]}, ENCRYPT, DECRYPT)["v"]
    assert restored == [None, *values]
    assert list(map(type, restored[1:])) == list(map(type, values))


def test_tokens_differ_and_resist_tampering():
    sealed = pipeline_of(ENCRYPT).on_table(as_table({"v": [True, True, False]}), "t", piece=False)
    tokens = python_values(sealed["v"])
    assert len(set(tokens)) == 3
    assert len(set(map(len, tokens))) == 1
    assert "Check the key" in refusal({"v": tokens}, {**DECRYPT, "key": OTHER_KEY})
    for at, letter in enumerate(tokens[0]):
        altered = tokens[0][:at] + ("B" if letter == "A" else "A") + tokens[0][at + 1 :]
        assert "altered" in refusal({"v": [altered]}, DECRYPT)
    assert BUILTINS["encrypt"]("v", KEY).unrepeatable() == ["v"]


@pytest.mark.parametrize(
    ("plugin", "value"),
    [
        (PSEUDONYMIZE, 5),
        (ENCRYPT, 5),
        (SHIFT, DAY),
        ({"use": "year_only", "columns": "v"}, DAY),
        ({"use": "cap_age", "columns": "v"}, 95),
        ({"use": "zip3", "columns": "v"}, 2134),
        ({"use": "mask", "columns": "v", "type": "HASH"}, "a"),
        ({"use": "mask", "columns": "v", "type": "MASK-DATE"}, DAY),
        (
            {
                "use": "mask",
                "columns": "v",
                "type": "SET-NULL",
                "when": {"column": "who", "equals": 1},
            },
            5,
        ),
    ],
)
def test_chunks_share_their_dtypes(plugin, value):
    table, pipeline = as_table({"v": [value, None], "who": [1, 2]}), pipeline_of(plugin)
    pieces = [to_frame(table.slice(*span), piece=True) for span in [(0, 0), (0, 1), (1, 1)]]
    assert len({str(pipeline.on_frame(piece, "t").v.dtype) for piece in pieces}) == 1
