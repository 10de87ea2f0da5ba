import random

import pyarrow as pa

from transport.values.nearest import are_printed_floats
from transport.values.numbers import float_keeps


def test_the_quick_test_passes_only_what_a_float_keeps():
    draw = random.Random(1)
    floats = [draw.uniform(-10, 10) * 10 ** draw.randint(-8, 20) for _ in range(2000)]
    printed = [format(number, draw.choice([".17g", ".18e", ".15E", ".12f"])) for number in floats]
    altered = [text.replace("7", "8", 1) for text in printed]
    texts = [*printed, *altered, "inf", "nan", "0", "-0.0", "1e999", "1e-999", "9" * 19]
    passed = [t for t, sure in zip(texts, are_printed_floats(pa.array(texts)), strict=True) if sure]
    assert len(passed) > 1000
    assert all(map(float_keeps, passed))
