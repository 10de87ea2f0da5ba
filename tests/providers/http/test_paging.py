import ast
import re
import threading
import time

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transport
from tests.support.web import Reply, rows, serving

ALL = list(range(25))


def ids(url, **settings):
    return list(transport.get.reader(url, **settings).read().get("id", []))


def ten(start):
    return rows(start, min(start + 10, 25))


def after(start):
    return start + 10 if start + 10 < 25 else None


STANDARDS = {
    "JSON:API": lambda page, link: {"data": page, "included": [{}], "links": {"next": link}},
    "HAL": lambda page, link: {
        "_embedded": {"orders": page},
        "_links": {"curies": [{}], **({"next": {"href": link}} if link else {})},
    },
    "OData": lambda page, link: {"@odata.count": 25, "value": page, "@odata.nextLink": link},
    "OData 2": lambda page, link: {"d": {"results": page, "__next": link}},
    "FHIR": lambda page, link: {
        "resourceType": "Bundle",
        "total": 25,
        "link": [{"relation": "self", "url": "x"}, {"relation": link and "next", "url": link}],
        "entry": [{"resource": row} for row in page],
    },
    "next": lambda page, link: {"count": 25, "next": link, "results": page},
    "Link": lambda page, link: Reply(page, headers={"Link": f"<{link}>; rel=next"} if link else {}),
}


@pytest.mark.parametrize("standard", STANDARDS)
def test_standard_links_are_followed_unasked(serve, standard):
    def answer(asked):
        start = asked.number("at")
        return STANDARDS[standard](ten(start), after(start) and f"/v?at={after(start)}")

    assert ids(serve(answer).url + "/v") == ALL


def test_a_link_is_followed_whole_and_without_the_first_params(serve):
    link = '</first>; title="a, <b>; rel=next"; rel=first, </p?f=a,b;c&page=2>; rel="next last"'
    site = serve(Reply(rows(0, 2), headers={"Link": link}), rows(2, 3))
    assert ids(site.url + "/p", params={"q": "x y", "tag": ["a", "b"], "on": True}) == [0, 1, 2]
    assert [a.target for a in site.asked] == ["/p?q=x%20y&tag=a&tag=b&on=true", "/p?f=a,b;c&page=2"]


INCOMPLETE = {
    "total": lambda a: {"items": ten(a.number("offset")), "meta": {"total": 25}},
    "has_more": lambda a: {"items": ten(n := a.number("offset")), "has_more": bool(after(n))},
    "skip": lambda a: {"items": ten(n := a.number("skip")), "skip": n, "total": 25},
    "pages": lambda a: {"items": ten(10 * a.number("page", 1) - 10), "total_pages": 3},
    "zero-based": lambda a: {"items": ten(10 * (n := a.number("page"))), "page": n, "nbPages": 3},
    "cursor": lambda a: {"items": ten(n := a.number("cursor")), "meta": {"next_cursor": after(n)}},
    "token": lambda a: {"items": ten(n := a.number("pageToken")), "nextPageToken": after(n)},
    "url": lambda a: {"items": ten(n := a.number("n")), "next_url": after(n) and f"?n={after(n)}"},
    "header total": lambda a: Reply(ten(a.number("offset")), headers={"X-Total-Count": 25}),
    "header cursor": lambda a: Reply(
        ten(n := a.number("cursor")), headers={"X-Next-Cursor": after(n) or ""}
    ),
}


@pytest.mark.parametrize("style", INCOMPLETE)
def test_unknown_paging_fails_and_the_suggestion_works(serve, style):
    url = serve(INCOMPLETE[style]).url
    with pytest.raises(transport.DataError, match="paginate=") as failure:
        ids(url)
    suggested = ast.literal_eval(re.search(r"paginate=(\{.*?\})", str(failure.value))[1])
    assert ids(url, paginate=suggested) == ALL
    assert ids(url, paginate=False) == ALL[:10]


@pytest.mark.parametrize(
    "body",
    [
        {"items": [], "next_cursor": "abc"},
        {"items": ten(0), "count": 10, "cursor": "abc"},
        {"items": ten(0), "truncated": False, "next": "abc"},
        {"items": {"1": {}}, "has_more": True},
        {"items": ten(0), "has_more": 1},
        {"items": ten(0), "total": 25.0},
        {"items": ten(0), "summary": {"total_count": 25}},
        {"items": ten(0), "incomplete_results": True},
        {"id": "search-1", "data": ten(0), "total": 25},
    ],
)
def test_faint_signs_of_more_rows_are_heeded(serve, body):
    with pytest.raises(transport.DataError, match="paginate="):
        ids(serve(body).url)


@given(
    total=st.integers(0, 30),
    cap=st.integers(1, 12),
    size=st.none() | st.integers(1, 12),
    style=st.sampled_from(["offset", "page", "page, skipping by the size asked"]),
    told=st.booleans(),
    concurrency=st.integers(1, 5),
)
def test_every_row_comes_once_whatever_the_server_caps(total, cap, size, style, told, concurrency):
    def answer(asked):
        wanted = asked.number("n", cap)
        stride = min(wanted, cap) if style == "page" else wanted
        start = asked.number("offset") + (asked.number("page", 1) - 1) * stride
        page = rows(start, min(start + min(wanted, cap), total))
        return {"items": page, "total": total} if told else page

    paginate = {"type": style.partition(",")[0], "size_param": "n", "size": size}
    with serving(answer) as site:
        assert ids(site.url, paginate=paginate, concurrency=concurrency) == list(range(total))


def test_a_short_page_in_the_middle_loses_no_offset(serve):
    def answer(asked):
        start = asked.number("offset")
        return rows(start, min(start + (3 if start == 10 else 5), 25))

    assert ids(serve(answer).url, paginate={"type": "offset"}) == ALL


def test_requests_overlap_and_rows_keep_their_order(serve):
    together = threading.Barrier(4, timeout=30)

    def answer(asked):
        if start := asked.number("offset"):
            together.wait()
            time.sleep(0.02 * (25 - start) / 5)
        return {"items": rows(start, start + 5), "total": 25}

    site = serve(answer)
    assert ids(site.url, paginate={"type": "offset", "total": "total"}, retries=0) == ALL
    assert len(site.asked) == 5


def test_a_server_that_takes_one_request_at_a_time_is_read_whole(serve):
    busy = threading.Lock()

    def answer(asked):
        if not busy.acquire(blocking=False):
            return Reply(status=429)
        time.sleep(0.005)
        busy.release()
        return rows(start := asked.number("offset"), min(start + 1, 25))

    assert ids(serve(answer).url, paginate={"type": "offset"}) == ALL


def test_rate_limit_spaces_requests(serve):
    url, start = serve(lambda a: ten(a.number("offset"))).url, time.monotonic()
    assert ids(url, paginate={"type": "offset"}, rate_limit=10) == ALL
    assert time.monotonic() - start >= 0.3


@pytest.mark.parametrize("paginate", [None, {"type": "offset"}])
def test_limit_stops_fetching(serve, paginate):
    site = serve(
        lambda a: {"items": rows(n := a.number("offset"), n + 10), "next": f"?offset={n + 10}"}
    )
    assert ids(site.url, paginate=paginate, limit=25) == ALL
    assert len(site.asked) == 3
    assert ids(site.url, paginate=paginate, limit=2, filters=[("id", ">", 38)]) == [39, 40]


def test_a_cursor_goes_in_a_posted_body(serve):
    def answer(asked):
        start = int(asked.json["variables"].get("after", 0))
        info = {"endCursor": str(start + 10), "hasNextPage": bool(after(start))}
        return {"data": {"visits": {"nodes": ten(start), "pageInfo": info}}}

    site, body = serve(answer), {"query": "q", "variables": {"ward": "A"}}
    paginate = {
        "type": "cursor",
        "path": "data.visits.pageInfo.endCursor",
        "param": "variables.after",
    }
    assert ids(site.url, json=body, paginate=paginate) == ALL
    assert site.asked[-1].json["variables"] == {"ward": "A", "after": "20"}
    assert body["variables"] == {"ward": "A"}


@pytest.mark.parametrize(
    "paginate", [None, {"type": "cursor", "path": "next"}, {"type": "offset"}, {"type": "page"}]
)
def test_a_repeat_is_an_error_and_not_a_loop(serve, paginate):
    with pytest.raises(transport.StoreError, match="repeats"):
        ids(serve({"items": ten(0), "next": "/again"}).url, paginate=paginate)


def test_a_misspelt_cursor_path_gives_no_partial_frame(serve):
    with pytest.raises(transport.DataError, match="meta.next_cursor"):
        ids(serve(INCOMPLETE["cursor"]).url, paginate={"type": "cursor", "path": "meta.nxet"})


def test_rows_are_checked_against_the_total(serve):
    short = serve(lambda a: {"items": ten(a.number("offset")), "total": 40})
    with pytest.raises(transport.DataError, match="25 rows and says that there are 40"):
        ids(short.url, paginate={"type": "offset"})
    doubled = serve({"items": ten(0), "n": 12, "next": "/2"}, {"items": ten(5), "n": 12})
    with pytest.raises(transport.DataError, match="twice"):
        ids(doubled.url, paginate={"type": "next_url", "total": "n"})


@pytest.mark.parametrize("first_total", [15, 28])
def test_a_total_may_move(serve, first_total):
    site = serve(
        lambda a: {"items": ten(n := a.number("offset")), "total": 25 if n else first_total}
    )
    reader = transport.get.reader(site.url, paginate={"type": "offset", "total": "total"})
    assert list(reader.read()["id"]) == ALL
    assert any("moved" in note for note in reader.notes)


def test_a_count_of_each_page_is_no_total(serve):
    site = serve(lambda a: {"items": (page := ten(a.number("offset"))), "total": len(page)})
    assert ids(site.url, paginate={"type": "offset"}) == ALL


def test_a_404_is_the_end_only_after_a_short_page(serve):
    def until(last):
        return lambda a: ten(10 * n - 10) if (n := a.number("page")) <= last else Reply(status=404)

    assert ids(serve(until(3)).url, paginate={"type": "page"}) == ALL
    with pytest.raises(transport.NotFoundError, match="404"):
        ids(serve(until(2)).url, paginate={"type": "page"})


@pytest.mark.parametrize(
    "complaint", [{"message": "slow down"}, {"error": "x"}, Reply(b"<html>"), Reply(status=500)]
)
@pytest.mark.parametrize("first", [ten(0), {"items": ten(0)}])
def test_a_bad_later_page_gives_no_partial_frame(serve, first, complaint):
    with pytest.raises(transport.TransportError):
        ids(serve(first, complaint).url, paginate={"type": "page"})


def test_a_filter_in_records_does_not_disturb_offsets(serve):
    url = serve(INCOMPLETE["total"]).url
    assert ids(url, records="items[?id > `21`]", paginate={"type": "offset"}) == [22, 23, 24]


def test_pages_of_csv_are_typed_together(serve):
    pages = [b"zip,n\n10001,1", b"zip,n\n00501,2\n", b"zip,n\n"]
    site = serve(
        lambda a: Reply(pages[min(a.number("page"), 3) - 1], headers={"Content-Type": "text/csv"})
    )
    frame = transport.get.reader(site.url, paginate={"type": "page"}).read()
    assert frame.to_dict("list") == {"zip": ["10001", "00501"], "n": [1, 2]}


def test_a_child_is_read_for_each_parent_with_escaped_values(serve):
    def answer(asked):
        if asked.path == "/users":
            return {"users": [{"id": "a/b?c#d"}, {"id": "ü 1"}, {"id": "ü 1"}]}
        return {"orders": [{"at": asked.path}], "next": None if asked.query else "?more=1"}

    site = serve(answer)
    auth = {"type": "bearer", "token": "family-token"}
    reader = transport.get.reader(site.url + "/users/{id}/orders", parent="/users", auth=auth)
    assert reader.read().to_dict("list") == {
        "at": ["/users/a%2Fb%3Fc%23d/orders"] * 2 + ["/users/%C3%BC%201/orders"] * 2,
        "parent_id": ["a/b?c#d"] * 2 + ["ü 1"] * 2,
    }
    assert {asked.headers["Authorization"] for asked in site.asked} == {"Bearer family-token"}


@pytest.mark.parametrize("value", ["..", "", None])
def test_a_parent_value_that_leads_elsewhere_is_refused(serve, value):
    site = serve([])
    with pytest.raises(transport.DataError, match="row 1 of the parent"):
        ids(site.url + "/users/{id}/orders", parent=[{"id": value}])
    assert not site.asked


@pytest.mark.parametrize(
    ("pattern", "sent"),
    [
        ("{}", "2024-03-01T09:00:00Z"),
        ("ge{}", "ge2024-03-01T09:00:00Z"),
        ("%Y-%m-%d", "2024-03-01"),
        ("unix", "1709283600"),
    ],
)
def test_a_job_sends_its_bookmark(serve, tmp_path, pattern, sent):
    site = serve([{"id": 1, "at": "2024-03-01T09:00:00Z"}])
    source = {"url": site.url, "cursor_param": "since", "cursor_format": pattern}
    target = {"database": str(tmp_path / "t.db"), "table": "t"}
    for _ in range(2):
        transport.get.etl(source, target, name="visits", cursor="at", key="id").run()
    assert [site.asked[0].query, site.asked[-1].query] == [{}, {"since": sent}]


@pytest.mark.parametrize(
    "parent",
    ["/users", [1, 2], iter([{"id": 1}, {"id": 2}]), pd.DataFrame({"id": [1.0, 2.0]})],
    ids=["endpoint", "values", "iterator", "frame"],
)
def test_a_job_reads_only_the_new_rows_of_each_child(serve, tmp_path, parent):
    orders = {"/users/1/orders": [], "/users/2/orders": [{"id": 0, "n": 5}]}

    def answer(asked):
        if asked.path == "/users":
            return rows(1, 3)
        return {"orders": [row for row in orders[asked.path] if row["n"] >= asked.number("since")]}

    site = serve(answer)
    source = {"url": site.url + "/users/{id}/orders", "parent": parent, "cursor_param": "since"}
    target = {"database": str(tmp_path / "t.db"), "table": "t"}
    job = transport.get.etl(source, target, name="orders", cursor="n")
    job.run()
    orders["/users/1/orders"].append({"id": 1, "n": 6})
    job.run()
    assert site.asked[-1].query == {"since": "5"}
    held = transport.get.reader(**target).read(columns=["id", "parent_id"])
    assert held.to_dict("list") == {"id": [0, 1], "parent_id": [2, 1]}


def test_a_placeholder_leads_into_the_parents_objects(serve):
    url = serve(rows(0, 1)).url + "/sites/{site.code}"
    frame = transport.get.reader(url, parent=[{"site": {"code": "A"}}]).read()
    assert frame.to_dict("records") == [{"id": 0, "parent_site__code": "A"}]
