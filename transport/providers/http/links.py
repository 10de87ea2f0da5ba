"""The links between pages that standards define."""

import re
from typing import Any

import jmespath

from transport.providers.http.pages import Page
from transport.providers.http.records import ITSELF

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LINK = re.compile(rf'<([^>]*)>((?:{_QUOTED}|[^,<"])*)')
_LINK_PARAMETER = re.compile(rf";\s*([\w*-]+)\s*=\s*({_QUOTED}|[^;]*)")
_PLACES = (
    "links.{0}.href", "links.{0}", "_links.{0}.href", "_links.{0}[0].href", "_links.{0}",
    '"@odata.{0}Link"', '"odata.{0}Link"', '"@{0}Link"', "{0}Link", "d.__{0}",
    "link[?relation=='{0}'].url | [0]", "links[?rel=='{0}'] | [0] | href || uri || url",
    '"hydra:view"."hydra:{0}"', "{0}",
)  # fmt: skip


def header_link(page: Page, relation: str = "next") -> str | None:
    """A target of the Link header. Commas and semicolons inside an address are part of it."""
    for target, text in _LINK.findall(page.response.headers.get("Link", "")):
        given = {n.lower(): v.strip('" ').lower() for n, v in _LINK_PARAMETER.findall(text)}
        # Sentry always sends a next link, and marks one that leads nowhere.
        if relation in given.get("rel", "").split() and given.get("results") != "false":
            return str(target).strip()
    return None


def standard_link(page: Page, path: str | None, relation: str = "next") -> str | None:
    """The link that the Link header, JSON:API, HAL, OData, FHIR or a top-level key gives."""
    if link := header_link(page, relation):
        return link
    if isinstance(page.payload, dict) and path != ITSELF:
        for place in _PLACES:
            link = jmespath.search(place.format(relation), page.payload)
            if link and isinstance(link, str) and (place != "{0}" or is_address(link)):
                return link
    return None


def is_address(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(r"https?://|[/?]|[\w./-]*\?\w", value))
