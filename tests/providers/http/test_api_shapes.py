"""The paging of well-known APIs. Each mock heeds only the parameter that the real one does."""
# ruff: noqa: E501

import ast
import json
import re
from dataclasses import dataclass

import pytest

import transport
from tests.support.web import Reply, rows


@dataclass
class Window:
    """Ten rows from `start`, of `total`."""

    start: int
    total: int
    param: str

    def __post_init__(self):
        self.rows = rows(self.start, min(self.start + 10, self.total))
        self.more = self.start + 10 < self.total
        self.page, self.pages = self.start // 10 + 1, -(-self.total // 10)
        self.always_token = f"t{self.start + 10}"
        self.token = self.always_token if self.more else None
        self.always_url = f"/v?{self.param}={self.start + 10}"
        self.url = self.always_url if self.more else None
        self.link = {"Link": f'<{self.url}>; rel="next"'} if self.more else {}


def api(param, shape, *, first=None, last_id=False, body=None):
    """With `first`, the parameter is a page number that starts there."""

    def mock(total):
        def answer(asked):
            given = asked.json if asked.body else asked.query
            for key in param.split(".") if asked.body else [param]:
                given = (given or {}).get(key)
            number = None if given is None else int(re.search(r"\d+", str(given))[0])
            start = number or 0
            if number is not None and first is not None:
                start = 10 * max(number - first, 0)
            elif number is not None and param == "startIndex":
                start = max(number - 1, 0)
            return shape(Window(start + (last_id and number is not None), total, param))

        return answer

    return mock, body


# fmt: off
FOLLOWED = {
    "GitHub": api("at", lambda w: Reply({"total_count": w.total, "incomplete_results": False, "items": w.rows}, headers=w.link)),
    "Sentry": api("cursor", lambda w: Reply(w.rows, headers={"Link": f'<{w.always_url}>; rel="next"; results="{json.dumps(w.more)}"'})),
    "Django REST": api("offset", lambda w: {"count": w.total, "next": w.url, "previous": None, "results": w.rows}),
    "Microsoft Graph": api("$skiptoken", lambda w: {"@odata.context": "x", "value": w.rows, "@odata.nextLink": w.url}),
    "Spring HAL": api("at", lambda w: {**({"_embedded": {"visits": w.rows}} if w.rows else {}), "_links": {"next": {"href": w.url}} if w.more else {}, "page": {"size": 10, "totalElements": w.total, "number": w.page - 1}}),
    "OGC features": api("offset", lambda w: {"type": "FeatureCollection", "features": w.rows, "numberMatched": w.total, "links": [{"rel": "next", "href": w.url}] * w.more}),
    "OpenMRS": api("at", lambda w: {"results": w.rows, "links": [{"rel": "next", "uri": w.url}] * w.more}),
    "Hydra": api("at", lambda w: {"hydra:member": w.rows, "hydra:totalItems": w.total, "hydra:view": {"hydra:next": w.url}}),
    "Zendesk cursor": api("page[after]", lambda w: {"tickets": w.rows, "meta": {"has_more": w.more, "after_cursor": w.always_token}, "links": {"next": w.always_url if w.rows else None}}),
}
SUGGESTED = {
    "Stripe": api("starting_after", lambda w: {"object": "list", "url": "/v1/customers", "has_more": w.more, "data": w.rows}, last_id=True),
    "Anthropic": api("after_id", lambda w: {"data": w.rows, "has_more": w.more, "last_id": w.start + len(w.rows) - 1}, last_id=True),
    "Slack": api("cursor", lambda w: {"ok": True, "messages": w.rows, "response_metadata": {"next_cursor": w.token or ""}}),
    "Gmail": api("pageToken", lambda w: {**({"messages": w.rows} if w.rows else {}), **({"nextPageToken": w.token} if w.more else {}), "resultSizeEstimate": w.total}),
    "Twilio": api("at", lambda w: {"messages": w.rows, "next_page_uri": w.url, "page": w.page - 1, "page_size": 10}),
    "CKAN datastore": api("offset", lambda w: {"success": True, "result": {"fields": [{"id": "id"}], "records": w.rows, "total": w.total, "_links": {"next": w.always_url}}}),
    "CKAN search": api("start", lambda w: {"success": True, "result": {"count": w.total, "facets": {}, "results": w.rows}}),
    "Salesforce": api("at", lambda w: {"totalSize": w.total, "done": not w.more, "nextRecordsUrl": w.url, "records": w.rows}),
    "Jira": api("startAt", lambda w: {"startAt": w.start, "maxResults": 10, "total": w.total, "issues": w.rows}),
    "Jira search": api("nextPageToken", lambda w: {"issues": w.rows, "nextPageToken": w.token, "isLast": not w.more}),
    "Bitbucket": api("start", lambda w: {"values": w.rows, "start": w.start, "limit": 10, "isLastPage": not w.more, "nextPageStart": w.start + 10 if w.more else None}),
    "HubSpot": api("after", lambda w: {"results": w.rows, **({"paging": {"next": {"after": str(w.start + 10)}}} if w.more else {})}),
    "HubSpot 1": api("vidOffset", lambda w: {"contacts": w.rows, "has-more": w.more, "vid-offset": w.start + 10}),
    "Airtable": api("offset", lambda w: {"records": w.rows, **({"offset": f"itr{w.start + 10}/rec"} if w.more else {})}),
    "Notion": api("start_cursor", lambda w: {"object": "list", "results": w.rows, "next_cursor": w.token, "has_more": w.more}, body={}),
    "GraphQL": api("variables.from", lambda w: {"data": {"visits": {"nodes": w.rows, "pageInfo": {"endCursor": w.always_token, "hasNextPage": w.more}}}}, body={"query": "query($from: String) { visits(after: $from) { nodes { id } } }"}),
    "Elasticsearch": api("from", lambda w: {"_shards": {"total": 40}, "hits": {"total": {"value": w.total, "relation": "eq"}, "hits": w.rows}}, body={"query": {}}),
    "DynamoDB": api("ExclusiveStartKey", lambda w: {"Items": w.rows, "Count": len(w.rows), **({"LastEvaluatedKey": {"id": {"N": w.token}}} if w.more else {})}, body={}),
    "AWS": api("NextToken", lambda w: {"Jobs": w.rows, "NextToken": w.token}, body={}),
    "Solr": api("start", lambda w: {"responseHeader": {"status": 0}, "response": {"numFound": w.total, "start": w.start, "docs": w.rows}}),
    "X": api("pagination_token", lambda w: {"data": w.rows, "meta": {"result_count": len(w.rows), "next_token": w.token}}),
    "Facebook": api("at", lambda w: {"data": w.rows, "paging": {"next": w.url}}),
    "Facebook cursors": api("after", lambda w: {"data": w.rows, **({"paging": {"cursors": {"after": w.always_token}}} if w.rows else {})}),
    "Reddit": api("after", lambda w: {"kind": "Listing", "data": {"after": w.token, "children": w.rows}}),
    "ArcGIS": api("resultOffset", lambda w: {"fields": [{"name": "id"}], "features": w.rows, **({"exceededTransferLimit": True} if w.more else {})}),
    "openFDA": api("skip", lambda w: {"meta": {"results": {"skip": w.start, "limit": 10, "total": w.total}}, "results": w.rows}),
    "Europe PMC": api("cursorMark", lambda w: {"hitCount": w.total, "nextCursorMark": w.always_token if w.rows else None, "resultList": {"result": w.rows}}),
    "Crossref": api("offset", lambda w: {"status": "ok", "message": {"total-results": w.total, "items": w.rows, "items-per-page": 10, "query": {"start-index": w.start}}}),
    "World Bank": api("page", lambda w: [{"page": w.page, "pages": w.pages, "per_page": 10, "total": w.total}, w.rows or None], first=1),
    "DHIS2": api("page", lambda w: {"pager": {"page": w.page, "pageCount": w.pages, "total": w.total, "pageSize": 10}, "events": w.rows}, first=1),
    "Spring": api("page", lambda w: {"content": w.rows, "pageable": {"pageNumber": w.page - 1, "offset": w.start}, "last": not w.more, "totalElements": w.total}, first=0),
    "Laravel": api("at", lambda w: {"data": w.rows, "last_page": w.pages, "links": [{"url": None, "label": "1"}], "next_page_url": w.url, "total": w.total}),
    "WordPress": api("page", lambda w: Reply(w.rows, 200 if w.rows or not w.start else 400, {"X-WP-Total": w.total, "X-WP-TotalPages": w.pages}), first=1),
    "Yii": api("page", lambda w: Reply(w.rows, headers={"X-Pagination-Page-Count": w.pages}), first=1),
    "ASP.NET": api("pageNumber", lambda w: Reply(w.rows, headers={"X-Pagination": json.dumps({"TotalCount": w.total, "CurrentPage": w.page})}), first=1),
    "PostgREST": api("offset", lambda w: Reply(w.rows, headers={"Content-Range": f"{w.start}-{w.start + 9}/{w.total}"})),
    "Azure DevOps": api("continuationToken", lambda w: Reply({"count": len(w.rows), "value": w.rows}, headers={"x-ms-continuationtoken": w.token} if w.more else {})),
    "Salesforce bulk": api("locator", lambda w: Reply("".join(f"{r['id']}\n" for r in [{"id": "id"}, *w.rows]).encode(), headers={"Content-Type": "text/csv", "Sforce-Locator": w.token or "null"})),
    "Kubernetes": api("continue", lambda w: {"kind": "PodList", "metadata": {"continue": w.token or ""}, "items": w.rows}),
    "MediaWiki": api("apcontinue", lambda w: {**({"continue": {"apcontinue": w.token, "continue": "-||"}} if w.more else {}), "query": {"allpages": w.rows}}),
    "Asana": api("offset", lambda w: {"data": w.rows, "next_page": {"offset": w.token, "uri": w.url} if w.more else None}),
    "Intercom": api("starting_after", lambda w: {"data": w.rows, "pages": {"page": w.page, "next": {"page": w.page + 1, "starting_after": w.token} if w.more else None}}),
    "Pipedrive": api("start", lambda w: {"success": True, "data": w.rows, "additional_data": {"pagination": {"start": w.start, "more_items_in_collection": w.more}}}),
    "Zoom": api("next_page_token", lambda w: {"total_records": w.total, "next_page_token": w.token or "", "users": w.rows}),
    "Cloudflare": api("page", lambda w: {"errors": [], "messages": [], "result": w.rows, "result_info": {"page": w.page, "count": len(w.rows), "total_count": w.total}}, first=1),
    "DigitalOcean": api("at", lambda w: {"droplets": w.rows, "links": {"pages": {"next": w.url}}}),
    "SCIM": api("startIndex", lambda w: {"schemas": ["urn:x"], "totalResults": w.total, "startIndex": w.start + 1, "Resources": w.rows}),
    "Stack Exchange": api("page", lambda w: {"items": w.rows, "has_more": w.more, "quota_remaining": 290}, first=1),
    "CouchDB": api("skip", lambda w: {"total_rows": w.total, "offset": w.start, "rows": w.rows}),
    "Bitly": api("at", lambda w: {"links": w.rows, "pagination": {"next": w.url or ""}}),
    "a full page alone": api("offset", lambda w: {"items": w.rows, "limit": 10, "offset": w.start}),
    "a number as next": api("page", lambda w: {"items": w.rows, "next": w.page + 1 if w.more else None}, first=1),
    "what remains": api("offset", lambda w: {"items": w.rows, "remaining": w.total - w.start - len(w.rows)}),
    "a total beside an id": api("offset", lambda w: {"id": "search-1", "total": w.total, "items": w.rows}),
}
# fmt: on


def ids(url, **settings):
    return list(transport.get.reader(url, **settings).read().get("id", []))


def suggestion(url, **settings):
    with pytest.raises(transport.DataError, match="paginate=") as failure:
        ids(url, **settings)
    return ast.literal_eval(re.search(r"paginate=(\{.*?\})", str(failure.value))[1])


@pytest.mark.parametrize("name", FOLLOWED)
def test_standard_links_give_every_row(serve, name):
    for total in (0, 7, 10, 20, 25):
        assert ids(serve(FOLLOWED[name][0](total)).url + "/v") == list(range(total))


@pytest.mark.parametrize("name", SUGGESTED)
def test_other_paging_fails_with_settings_that_work(serve, name):
    mock, body = SUGGESTED[name]
    for total in (20, 25):
        url = serve(mock(total)).url + "/v"
        assert ids(url, json=body, paginate=suggestion(url, json=body)) == list(range(total))


@pytest.mark.parametrize("name", SUGGESTED)
def test_a_collection_of_one_page_needs_no_settings(serve, name):
    mock, body = SUGGESTED[name]
    for total in (0, 7, 10):
        frame = transport.get.reader(serve(mock(total)).url + "/v", json=body).read()
        assert (len(frame), list(frame.get("id", []))) == (total, list(range(total)))


@pytest.mark.parametrize("as_csv", [False, True])
def test_socrata_cuts_at_a_thousand_rows_without_saying_so(serve, as_csv):
    def answer(asked):
        start = asked.number("$offset")
        page = rows(start, min(start + asked.number("$limit", 1000), 2500))
        text = "id\n" + "".join(f"{row['id']}\n" for row in page)
        return Reply(text.encode() if as_csv else page, headers={"X-SODA2-Fields": '["id"]'})

    url = serve(answer).url + ("/v.csv" if as_csv else "/v.json")
    assert ids(url, paginate=suggestion(url)) == list(range(2500))
    assert len(ids(url, params={"$limit": 1000})) == 1000


def test_a_posted_request_is_not_sent_again_to_try_a_suggestion(serve):
    site = serve({"items": rows(0, 10), "total": 25})
    suggestion(site.url, json={"make": "report"})
    assert len(site.asked) == 1


@pytest.mark.parametrize(
    "document",
    [
        {"id": 7, "name": "Ana", "tags": ["a"], "roles": ["b", "c"], "groups": []},
        {"name": "Ana", "tags": ["a", "b"]},
        {"data": {"id": 7, "tags": ["a"]}},
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1.5, 2.5]}},
        {"title": "A book", "pages": 320, "total": 12, "count": 4, "next": "/books/2"},
        {"name": "nightly", "errors": 3, "done": False, "next_run": "soon"},
        {"id": 7, "links": [{"rel": "self", "href": "/7"}]},
        {"total_count": 420},
        {"id": 7, "sources": {"data": [], "has_more": False}},
    ],
)
def test_a_single_document_is_one_row(serve, document):
    site = serve(document)
    assert transport.get.reader(site.url).read().to_dict("records") == [document]
    assert len(site.asked) == 1


@pytest.mark.parametrize(
    "beside",
    [
        {"id": "invoice-7", "total": 250},
        {"id": "book-7", "pages": 320},
        {"summary": {"total": 1234}, "owner": {"count": 90, "next": "Bo"}},
        {"next_update": "2024-01-01", "next": {"title": "Part two"}},
    ],
)
def test_fields_that_only_look_like_paging_are_no_obstacle(serve, beside):
    assert ids(serve({**beside, "items": rows(0, 2)}).url) == [0, 1]


def test_one_resource_is_the_row_and_not_what_it_includes(serve):
    assert ids(serve({"data": {"type": "visit", "id": 7}, "included": rows(0, 2)}).url) == [7]


def test_offsets_count_the_rows_under_an_index(serve):
    def answer(asked):
        return {"results": [{"rows": rows(n := asked.number("offset"), min(n + 10, 25))}]}

    settings = {"records": "results[0].rows", "paginate": {"type": "offset"}}
    assert ids(serve(answer).url, **settings) == list(range(25))


def test_an_idle_hint_is_tried_for_one_child_only(serve):
    site = serve({"id": "invoice-7", "total": 250, "items": rows(0, 2)})
    assert ids(site.url + "/{number}", parent=[1, 2, 3]) == [0, 1] * 3
    assert sorted(asked.path for asked in site.asked)[-3:] == ["/1", "/2", "/3"]
