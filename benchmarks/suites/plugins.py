"""Built-in plugins, against the pandas that an analyst would write."""

import pyarrow.parquet as pq

from benchmarks import data
from benchmarks.harness import OURS, Case, Contender

KEY = "9f2b7c41d08e6a35f1c9b4e7a2d6083c"
FRAME = "import pandas as pd; frame = pd.read_parquet(path)\n"
OUR_SETUP = FRAME + "from transport.plugins.pipeline import Plugins; plugins = Plugins([plugin])\n"
USUAL_SETUP = FRAME + "import hashlib, hmac; secret = key.encode()\n"
USUAL_SETUP += "sign = lambda v: hmac.new(secret, str(v).encode(), 'sha256').hexdigest()[:32]\n"

JOBS = {
    "`pseudonymize`, every value distinct": (
        {"use": "pseudonymize", "columns": "note", "key": KEY},
        "frame.assign(note=frame.note.map(sign))",
    ),
    "`pseudonymize`, repeated integers": (
        {"use": "pseudonymize", "columns": "customer", "key": KEY},
        "frame.assign(customer=frame.customer.map(sign))",
    ),
    "`mask` with HASH": (
        {"use": "mask", "columns": "email", "type": "HASH"},
        "frame.assign(email=frame.email.map(lambda v: hashlib.sha256(v.encode()).hexdigest()))",
    ),
    "`mask` with MASK-STRING-SKIP-ENDS-2": (
        {"use": "mask", "columns": "note", "type": "MASK-STRING-SKIP-ENDS-2"},
        "frame.assign(note=frame.note.map(lambda v: v[:2] + '*' * (len(v) - 4) + v[-2:]))",
    ),
    "`mask` with MASK-DATE": (
        {"use": "mask", "columns": "ordered_at", "type": "MASK-DATE"},
        "frame.assign(ordered_at=frame.ordered_at.map(lambda v: v.replace(month=1, day=1)))",
    ),
}


def cases(bench):
    path = bench.folder / "plugin-orders.parquet"
    pq.write_table(data.orders(bench.rows), path)
    ours = Contender(OURS, "result = plugins.pipeline().on_frame(frame, 'orders')", OUR_SETUP)
    for name, (plugin, usual) in JOBS.items():
        pandas = Contender("pandas `map`", f"result = {usual}", USUAL_SETUP, peer=True, target=2)
        yield Case(name, [ours, pandas], {"path": path, "plugin": plugin, "key": KEY})
    policy = {
        "keep": ["id", "price", "discount", "is_gift", "status"],
        "customer": "pseudonymize",
        "quantity": "cap_age",
        "email": "encrypt",
        "note": "drop",
        "ordered_at": "shift_dates",
    }
    plugin = {"use": "deidentify", "policy": policy, "key": KEY, "subject": "customer"}
    yield Case("`deidentify`, ten columns", [ours], {"path": path, "plugin": plugin})
