import email.utils
import gzip
import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pandas as pd
import pytest

import transport
from tests.support.processes import free_port
from tests.support.web import Reply, rows
from transport.providers.http.client import Client, Request
from transport.providers.http.options import Connection

CSV = "name,zip\nZoë,00501\n".encode()
JSON = '[{"name": "Zoë", "zip": "00501"}]'.encode()
ROW = [{"name": "Zoë", "zip": "00501"}]


def read(url, **settings):
    return transport.get.reader(url, **settings).read().to_dict("records")


def typed(body, content_type, **headers):
    return Reply(body, headers={"Content-Type": content_type, **headers})


@pytest.mark.parametrize(
    ("path", "reply", "settings"),
    [
        ("/a", typed(CSV, "text/csv"), {}),
        ("/a", typed(CSV, "text/plain"), {}),
        ("/a", typed(JSON, "text/plain"), {}),
        ("/a.txt", typed(b"\xef\xbb\xbf" + JSON, "text/plain"), {}),
        ("/a.php", typed(JSON, "text/html"), {}),
        ("/a.csv", typed(JSON, "application/vnd.api+json"), {}),
        ("/a.json", typed(CSV, "application/json"), {"format": "csv"}),
        ("/a", typed(CSV.decode().encode("latin-1"), "text/csv; charset=ISO-8859-1"), {}),
        ("/a", typed(CSV, "text/csv; charset=ISO-8859-1"), {"encoding": "utf-8"}),
        ("/a.csv.gz", typed(gzip.compress(CSV), "application/gzip"), {}),
        ("/a.json.gz", typed(gzip.compress(JSON), "application/gzip"), {}),
        ("/a.csv.gz", Reply(gzip.compress(CSV), headers={"Content-Encoding": "gzip"}), {}),
        ("/a", typed(JSON[1:-1] + b"\n", "application/x-ndjson"), {}),
        ("/a", Reply(CSV, headers={"Content-Disposition": 'attachment; filename="a.csv"'}), {}),
        ("/a", Reply(pd.DataFrame(ROW).to_parquet()), {}),
    ],
)
def test_the_format_comes_from_the_setting_the_type_or_the_name(serve, path, reply, settings):
    assert read(serve(reply).url + path, **settings) == ROW


def test_json_lines_served_as_text(serve):
    assert read(serve(typed(b'{"id":0}\n{"id":1}\n', "text/plain")).url) == rows(0, 2)


def test_the_sheets_of_a_workbook_are_tables(serve):
    with pd.ExcelWriter(file := io.BytesIO()) as book:
        pd.DataFrame(rows(0, 1)).to_excel(book, sheet_name="first", index=False)
        pd.DataFrame(ROW).to_excel(book, sheet_name="second", index=False)
    url = serve(file.getvalue()).url + "/book.xlsx"
    assert read(url, sheet="second") == ROW
    assert list(transport.get.reader(url).read_all()) == ["first", "second"]


@pytest.mark.parametrize("name", ["big.csv", "big.json"])
def test_a_large_download_goes_through_a_file(serve, monkeypatch, name):
    for module in ("body", "pages"):
        monkeypatch.setattr(f"transport.providers.http.{module}.IN_MEMORY", 1000)
    frame = pd.DataFrame(rows(0, 5000))
    text = frame.to_csv(index=False) if "csv" in name else frame.to_json(orient="records")
    chunks = transport.get.reader(f"{serve(text.encode()).url}/{name}").chunks(rows=2000)
    assert pd.concat(chunks).to_dict("records") == rows(0, 5000)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (typed(gzip.compress(CSV)[:-8], "text/csv", **{"Content-Encoding": "gzip"}), "cut off"),
        (Reply(CSV, headers={"Content-Length": 500}, hang_up=True), "cut off"),
        (typed(b"\n<!DOCTYPE html><p>Sign in", "text/html"), "sign-in"),
        (typed(b"<html>\nSign in\n</html>", "text/csv"), "sign-in"),
        (typed(JSON[:-3], "application/json"), "valid JSON"),
        (Reply(CSV, 206), "206"),
        (Reply(CSV, 304), "304"),
        (Reply({"error": {"message": "no such ward"}}, 400), "400.*no such ward"),
        (Reply(CSV, 503), "503"),
        (Reply({"errors": [{"message": "denied"}], "data": {"a": [{}]}}), "denied"),
        (Reply(status=302, headers={"Location": "/a.csv"}), "without end"),
        (Reply(b"Please sign in\n", headers={"Content-Type": "text/html"}), "sign-in page"),
        (Reply(b'{"a": 1, "a": 2}', headers={"Content-Type": "application/json"}), "two values"),
        (Reply({"status": "pending"}, 202), "no data yet"),
    ],
)
def test_a_bad_response_is_an_error(serve, reply, message):
    with pytest.raises(transport.TransportError, match=message):
        read(serve(reply).url + "/a.csv")


def test_several_lists_are_named(serve):
    url = serve({"users": [], "data": {"page-items": rows(0, 2)}}).url
    with pytest.raises(transport.SettingsError, match='users, data."page-items"'):
        read(url)
    assert read(url, records='data."page-items"') == rows(0, 2)
    with pytest.raises(transport.DataError, match="no rows at 'itmes'"):
        read(url, records="itmes")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"id": 1, "tags": ["a"]}, [{"id": 1, "tags": ["a"]}]),
        ({"fields": ["id"], "errors": [], "result": {"rows": rows(0, 1)}}, rows(0, 1)),
        ([3, 4], [{"value": 3}, {"value": 4}]),
        ({"resourceType": "Bundle", "total": 0}, []),
        ({"items": [], "total": 0}, []),
        (Reply(status=204), []),
    ],
)
def test_the_obvious_rows(serve, body, expected):
    assert read(serve(body).url) == expected


def test_values_are_exact_and_nested_until_flattened(serve):
    url = serve(b'[{"n": 12345678901234567.89, "a": {"id": 9007199254740993}}]').url
    assert read(url) == [{"n": Decimal("12345678901234567.89"), "a": {"id": 2**53 + 1}}]
    assert read(url, flatten=True, columns=["a__id"]) == [{"a__id": 2**53 + 1}]


def test_passing_failures_are_retried(serve):
    site = serve(Reply(hang_up=True), Reply(status=429), Reply(status=502), ROW)
    assert read(site.url) == ROW
    site = serve(Reply(status=500))
    with pytest.raises(transport.StoreError, match="500"):
        read(site.url, retries=2)
    assert len(site.asked) == 3


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_waited_out(serve, as_date):
    until = int(time.time()) + 2 if as_date else time.time() + 0.2
    header = email.utils.formatdate(until, usegmt=True) if as_date else "0.2"
    assert read(serve(Reply(status=429, headers={"Retry-After": header}), ROW).url) == ROW
    assert time.time() >= until - 0.01


def test_a_long_retry_after_fails_at_once_and_says_when(serve):
    site = serve(Reply(status=429, headers={"Retry-After": 86400}))
    with pytest.raises(transport.StoreError, match=r"86400 seconds. Retry after \d{4}-"):
        read(site.url)
    assert len(site.asked) == 1


def test_a_silent_server_times_out(serve):
    with pytest.raises(transport.StoreError, match="timeout="):
        read(serve(lambda _: time.sleep(2)).url, timeout=0.05, retries=0)


def test_a_closed_port_is_named():
    with pytest.raises(transport.StoreError, match="could not connect"):
        read(f"http://127.0.0.1:{free_port()}", retries=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"paginate": {"type": "ofset"}}, "'offset'"),
        ({"paginate": {"type": "offset", "sise": 1}}, "'size'"),
        ({"paginate": {"type": "cursor"}}, "path or header"),
        ({"auth": {"type": "bearer"}}, "'token'"),
        ({"records": "a..b"}, "JMESPath"),
        ({"parent": "/users"}, "placeholder"),
    ],
)
def test_settings_are_checked_before_any_request(settings, message):
    with pytest.raises(transport.SettingsError, match=message):
        transport.get.reader("http://127.0.0.1:1/a", **settings)


def test_closing_a_client_wakes_a_request_to_a_silent_server(serve):
    asked, released = threading.Event(), threading.Event()

    def silent(_):
        asked.set()
        released.wait(60)

    url = serve(silent).url
    client = Client(Connection(url=url))
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(client.send, Request("GET", url))
        asked.wait(30)
        client.close()
        try:
            assert "cancelled" in str(sending.exception(20))
        finally:
            released.set()
