"""A small Singer tap with made-up rows. It needs nothing but the standard library."""

import argparse
import json
from pathlib import Path

TEXT, WHOLE = {"type": ["null", "string"]}, {"type": "integer"}
TIME = {"type": "string", "format": "date-time"}
SCHEMAS = {
    "patients": {"id": WHOLE, "last_name": TEXT, "email": TEXT, "age": WHOLE, "scan": {}},
    "appointments": {"id": WHOLE, "patient_id": WHOLE, "clinic": TEXT, "updated_at": TIME},
}
INCLUSION = {"id": "automatic", "scan": "unsupported"}
CLINICS = ["cardiology", "oncology", "renal"]


def rows(stream, config):
    if stream == "patients":
        return [
            {"id": n, "last_name": f"Surname {n}", "email": f"p{n}@example.org", "age": 9 * n}
            for n in range(1, 11)
        ]
    return [
        {
            "id": 100 + day,
            "patient_id": day % 10 + 1,
            "clinic": CLINICS[day % 3],
            "updated_at": f"2025-03-{day:02}T09:00:00+00:00",
        }
        for day in range(1, config.get("days", 12) + 1)
    ]


def entry(stream, config):
    about = {"table-key-properties": ["id"], "row-count": len(rows(stream, config))}
    if "updated_at" in SCHEMAS[stream]:
        about["valid-replication-keys"] = ["updated_at"]
    fields = [
        {"breadcrumb": ["properties", n], "metadata": {"inclusion": INCLUSION.get(n, "available")}}
        for n in SCHEMAS[stream]
    ]
    return {
        "tap_stream_id": stream,
        "stream": stream,
        "schema": {"type": "object", "properties": SCHEMAS[stream]},
        "metadata": [{"breadcrumb": [], "metadata": about}, *fields],
    }


def send(kind, **message):
    print(json.dumps({"type": kind, **message}))


def sync(config, catalog, state):
    for chosen in catalog["streams"]:
        stream = chosen["stream"]
        about = next(item["metadata"] for item in chosen["metadata"] if not item["breadcrumb"])
        if not about.get("selected"):
            continue
        cursor = about.get("replication-method") == "INCREMENTAL" and about["replication-key"]
        send("SCHEMA", stream=stream, schema=chosen["schema"], key_properties=["id"])
        for row in rows(stream, config):
            if not cursor or row[cursor] >= state.get(stream, ""):
                send("RECORD", stream=stream, record=row)
        if cursor:
            state[stream] = row[cursor]
            send("STATE", value=state)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--discover", action="store_true")
    for flag in ("--config", "--catalog", "--state"):
        parser.add_argument(flag, type=lambda path: json.loads(Path(path).read_text()), default={})
    given = parser.parse_args()
    if given.discover:
        print(json.dumps({"streams": [entry(stream, given.config) for stream in SCHEMAS]}))
    else:
        sync(given.config, given.catalog, given.state)


if __name__ == "__main__":
    main()
