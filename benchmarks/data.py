"""Tables made from a seed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.values.kinds import as_json

SEED = 20240229


def _joined(*parts):
    parts = [part if isinstance(part, str) else pa.array(part).cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*parts, "")


def orders(rows, first=0):
    """Three integers, two floats, a boolean, three texts and a zoned time. Ids start at `first`."""
    random = np.random.default_rng([SEED, first])
    statuses = pa.array(["new", "paid", "shipped", "returned", "cancelled"])
    micros = 1_704_067_200_000_000 + random.integers(0, 365 * 86_400 * 10**6, rows)
    return pa.table(
        {
            "id": np.arange(first, first + rows),
            "customer": random.integers(1, 100_000, rows),
            "quantity": pa.array(random.integers(1, 50, rows), mask=random.random(rows) < 0.05),
            "price": random.integers(100, 100_000, rows) / 100,
            "discount": random.integers(0, 5_000, rows) / 10_000,
            "is_gift": random.random(rows) < 0.2,
            "status": statuses.take(random.integers(0, len(statuses), rows)),
            "email": _joined("u", random.integers(1_000, 9_999, rows), "@example.org"),
            "note": _joined("parcel for door ", random.integers(10**10, 10**11, rows)),
            "ordered_at": pa.array(micros, pa.timestamp("us", "UTC")),
        }
    )


def wide(rows):
    """500 columns of integers, floats and text."""
    random = np.random.default_rng(SEED)
    makers = (lambda n: n, lambda n: n / 8, lambda n: _joined("v", n))
    columns = {f"c{i}": makers[i % 3](random.integers(0, 10_000, rows)) for i in range(1, 500)}
    return pa.table({"id": np.arange(rows), **columns})


def long_text(rows):
    """Notes of about 2,000 characters, with commas, quotes and line breaks."""
    line = 'Seen today, says "much better"; review in two weeks.\n'
    return pa.table({"id": np.arange(rows), "note": _joined(line * 38, np.arange(rows))})


def decimals(rows):
    """Money, and amounts with more digits than a float holds."""
    random = np.random.default_rng(SEED)
    money = _joined(random.integers(0, 10**6, rows), ".", random.integers(10, 100, rows))
    long = _joined(random.integers(10**17, 10**18, rows), ".", random.integers(1000, 9999, rows))
    columns = {"money": money.cast(pa.decimal128(10, 2)), "long": long.cast(pa.decimal128(24, 4))}
    return pa.table({"id": np.arange(rows), **columns})


def nested(rows):
    """A JSON object in every row."""
    numbers = np.random.default_rng(SEED).integers(0, 10_000, rows)
    text = _joined('{"tags":["a","b"],"address":{"door":', numbers, ',"zip":"0', numbers, '"}}')
    return pa.table({"id": np.arange(rows), "details": as_json(pa.chunked_array([text]))})


def sparse(rows):
    """Forty columns that are 97% null."""
    random = np.random.default_rng(SEED)
    columns = {
        f"c{i}": pa.array(random.integers(0, 999, rows), mask=random.random(rows) < 0.97)
        for i in range(40)
    }
    return pa.table({"id": np.arange(rows), **columns})


def shapes(rows):
    """The other shapes by name, each about as much work as a tenth of `orders(rows)`."""
    return {
        "100 rows": orders(100),
        "500 columns": wide(max(rows // 500, 1)),
        "long text": long_text(max(rows // 100, 1)),
        "decimals": decimals(max(rows // 5, 1)),
        "nested JSON": nested(max(rows // 10, 1)),
        "mostly nulls": sparse(max(rows // 20, 1)),
    }
