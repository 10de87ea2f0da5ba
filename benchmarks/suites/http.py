"""A paged API that takes 50 ms to answer."""

import time

from benchmarks import data
from benchmarks.harness import OURS, Case, Contender
from tests.support.web import Reply, serving
from transport.formats.json_records import json_lines

PAGE_ROWS, DELAY = 500, 0.05

# A run is too long to be repeated, so each contender warms up on one page.
SETUP = "import transport; transport.get.reader(url, paginate=False).read()"
READ = """
paginate = {"type": "offset", "size_param": "limit", "size": size, "total": "total"}
result = transport.get.reader(url, paginate=paginate).read()
"""
DLT_SETUP = """
import pandas as pd
from dlt.sources.helpers.rest_client import RESTClient
from dlt.sources.helpers.rest_client.paginators import OffsetPaginator
pd.DataFrame(next(RESTClient(url).paginate("/", data_selector="items")))
"""
DLT = """
pages = RESTClient(url).paginate("/", paginator=OffsetPaginator(size), data_selector="items")
result = pd.DataFrame([row for page in pages for row in page])
"""
BARE_SETUP = "import requests; from concurrent.futures import ThreadPoolExecutor"
BARE = """
with requests.Session() as session, ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda at: len(session.get(url, params={"offset": at}).content), offsets))
"""


def cases(bench):
    table = data.orders(max(bench.rows // 10, PAGE_ROWS))
    offsets = range(0, len(table), PAGE_ROWS)
    envelope = b'{"total":%d,"items":[%%s]}' % len(table)
    pages = {at: envelope % json_lines(table.slice(at, PAGE_ROWS), b",")[1:] for at in offsets}

    def answer(asked):
        time.sleep(DELAY)
        body = pages.get(asked.number("offset"), envelope % b"")
        return Reply(body, headers={"Content-Type": "application/json"})

    with serving(answer) as site:
        yield Case(
            f"{len(pages)} pages of {PAGE_ROWS} rows, 50 ms each",
            [
                Contender(OURS, READ, setup=SETUP),
                Contender("dlt", DLT, setup=DLT_SETUP, peer=True, target=3),
                Contender("four requests in flight, unparsed", BARE, setup=BARE_SETUP),
            ],
            {"url": site.url, "size": PAGE_ROWS, "offsets": list(offsets)},
            expected=table,
        )
