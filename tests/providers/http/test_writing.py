import pytest

import transport
from tests.support.web import Reply, rows
from transport.testing import Conformance, Store


def write(site, count=5, **settings):
    return transport.get.writer(site.url, **{"batch_size": 2, **settings}).write(rows(0, count))


@pytest.mark.parametrize(
    ("settings", "content_type", "last"),
    [
        ({}, "application/json", b'[{"id":4}]'),
        ({"format": "jsonl"}, "application/x-ndjson", b'{"id":4}'),
        ({"format": "csv", "method": "put"}, "text/csv; charset=utf-8", b"id4"),
        ({"records": "a.b", "json": {"v": 1}}, "application/json", b'{"v":1,"a":{"b":[{"id":4}]}}'),
    ],
)
def test_rows_go_in_batches(serve, settings, content_type, last):
    site = serve(Reply(status=201))
    assert write(site, **settings).rows_written == 5
    assert [asked.method for asked in site.asked] == [settings.get("method", "post").upper()] * 3
    assert site.asked[-1].headers["Content-Type"] == content_type
    assert b"".join(site.asked[-1].body.split()).replace(b'"', b"") == last.replace(b'"', b"")


def test_a_put_is_one_request_unless_batches_are_asked_for(serve):
    site = serve(Reply(status=503), Reply(status=204))
    write(site, 2500, method="PUT", batch_size=None)
    assert [asked.json for asked in site.asked] == [rows(0, 2500)] * 2


@pytest.mark.parametrize(
    "failure",
    [
        Reply(hang_up=True),
        Reply(status=503),
        Reply({"message": "row value"}, 422),
        Reply(status=207),
        Reply(status=302, headers={"Location": "/sign-in"}),
        Reply(b"<html>Sign in"),
        Reply({"errors": True}),
    ],
)
def test_a_failed_post_is_not_repeated_and_the_error_counts_rows(serve, failure):
    site = serve({}, failure, {})
    with pytest.raises(transport.StoreError, match="2 rows were accepted, of 5") as raised:
        write(site)
    assert len(site.asked) == 2
    assert "row value" not in str(raised.value)


def test_a_post_that_was_turned_away_is_repeated(serve):
    site = serve(Reply(status=429), {})
    write(site, 1)
    assert len(site.asked) == 2


@pytest.mark.parametrize(
    "settings", [{"idempotency_header": "Idempotency-Key"}, {"headers": {"Idempotency-Key": "k"}}]
)
def test_each_batch_has_its_own_idempotency_key_and_keeps_it(serve, settings):
    site = serve({}, Reply(hang_up=True), Reply(status=500), {})
    write(site, **settings)
    keys = [asked.headers["Idempotency-Key"] for asked in site.asked]
    assert keys[1] == keys[2] == keys[3]
    assert len(set(keys)) == 3


class TestHttp(Conformance):
    @pytest.fixture
    def store(self, serve):
        held = []

        def collection(asked):
            if asked.method == "POST":
                held.extend(asked.body.splitlines())
                return Reply(status=201)
            start = asked.number("at")
            link = {"Link": f"<?at={start + 4}>; rel=next"} if start + 4 < len(held) else {}
            return Reply(b"[%s]" % b",".join(held[start : start + 4]), headers=link)

        settings = {"url": serve(collection).url + "/rows"}
        as_text = dict.fromkeys(["bytes", "time", "duration"], "text")
        return Store(settings, {**settings, "format": "jsonl"}, as_text, keeps_empty_columns=False)
