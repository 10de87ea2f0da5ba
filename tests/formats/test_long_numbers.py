from hypothesis import given, settings
from hypothesis import strategies as st

from transport.formats.long_numbers import floats_keep_digits
from transport.values.numbers import float_keeps

NUMBERS = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.integers(-(10**20), 10**20).map(str),
    st.from_regex(r"-?[1-9][0-9]{0,20}\.[0-9]{0,12}[1-9]([eE]-?[0-9]{1,2})?", fullmatch=True),
    st.sampled_from(["0", "0.0", "4.9e-324", "9007199254740993"]),
)


@settings(max_examples=300)
@given(NUMBERS.filter(lambda text: "e-4" not in text), st.integers(0, 8))
def test_no_long_number_escapes_the_scan(number, shift):
    text = f'{{"{"k" * shift}":{number}}}'.encode()
    assert floats_keep_digits(text) == float_keeps(number)
