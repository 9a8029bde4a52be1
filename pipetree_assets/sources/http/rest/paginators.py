"""The ways to ask for a further page, under the names that dlt gives them and their settings."""

import re
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple
from urllib.parse import urljoin

from pydantic import ConfigDict

from pipetree_assets.config.options import Options
from pipetree_assets.sources.http.rest.page import TOTAL_PAGES, TOTAL_ROWS, Page, is_link


@dataclass(frozen=True)
class Ask:
    """A request for one page."""

    url: str
    params: dict[str, Any]
    body: Any
    # Its offset or number, where we count.
    place: int = 0

    def with_value(self, value: Any, param: str | None, body_path: str | None) -> "Ask":
        if not body_path:
            return replace(self, params=self.params | {param: value}) if param else self
        body, (*above, key) = deepcopy(self.body or {}), body_path.removeprefix("$.").split(".")
        reduce(lambda part, name: part.setdefault(name, {}), above, body)[key] = value
        return replace(self, body=body)


class ListSize(NamedTuple):
    """An API may say how many rows or pages its list has."""

    rows: int | None = None
    pages: int | None = None


class Paginator(Options):
    """This base class is the paginator `single_page`."""

    # Only a model that is built has a signature, which tells its settings.
    model_config = ConfigDict(defer_build=False)

    # Left out, these two are looked for under their usual names. A `total_path` of null means that there is no total.
    total_path: str | None = None
    has_more_path: str | None = None
    stop_after_empty_page: bool = False

    def first(self, ask: Ask) -> Ask:
        return ask

    def following(self, ask: Ask, page: Page) -> Ask | None:
        return None

    @property
    def looks_for_totals(self) -> bool:
        return "total_path" not in self.model_fields_set

    def totals(self, page: Page) -> ListSize:
        if self.looks_for_totals:
            return ListSize(page.number(TOTAL_ROWS), page.number(TOTAL_PAGES))
        total = page.at(self.total_path) if self.total_path else None
        return ListSize(rows=None if total is None else int(total))


class JsonLink(Paginator):
    next_url_path: str = "next"

    def following(self, ask: Ask, page: Page) -> Ask | None:
        link = self._link(page)
        return Ask(urljoin(page.response.url, str(link)), {}, ask.body) if link else None

    def _link(self, page: Page) -> Any:
        return page.at(self.next_url_path)


class HeaderLink(JsonLink):
    links_next_key: str = "next"

    def _link(self, page: Page) -> Any:
        return page.response.links.get(self.links_next_key, {}).get("url")


class Cursor(Paginator):
    cursor_path: str = "cursors.next"
    cursor_param: str = "cursor"
    cursor_body_path: str | None = None

    def following(self, ask: Ask, page: Page) -> Ask | None:
        cursor = self._cursor(page)
        return ask.with_value(cursor, self.cursor_param, self.cursor_body_path) if cursor else None

    def _cursor(self, page: Page) -> Any:
        return page.at(self.cursor_path)


class HeaderCursor(Cursor):
    cursor_key: str = "next"

    def _cursor(self, page: Page) -> Any:
        return page.response.headers.get(self.cursor_key)


class Counting(Paginator):
    """The page's place is our own count, so asking for it does not mean that it exists."""

    stop_after_empty_page: bool = True


class Offset(Counting):
    limit: int | None
    offset: int = 0
    offset_param: str = "offset"
    limit_param: str | None = "limit"
    offset_body_path: str | None = None
    limit_body_path: str | None = None
    maximum_offset: int | None = None

    def first(self, ask: Ask) -> Ask:
        ask = ask.with_value(self.limit, self.limit_param, self.limit_body_path) if self.limit else ask
        return self._at(ask, self.offset)

    def following(self, ask: Ask, page: Page) -> Ask | None:
        # By the rows, as a server may give fewer than it was asked for.
        offset = ask.place + (len(page.rows) or self.limit or 0)
        return self._at(ask, offset) if self.maximum_offset is None or offset < self.maximum_offset else None

    def _at(self, ask: Ask, offset: int) -> Ask:
        return replace(ask.with_value(offset, self.offset_param, self.offset_body_path), place=offset)


class PageNumber(Counting):
    # Left out, the read starts at 0 and finds out whether that page exists.
    base_page: int = 0
    page: int | None = None
    page_param: str = "page"
    page_body_path: str | None = None
    maximum_page: int | None = None

    def first(self, ask: Ask) -> Ask:
        return self._at(ask, self.base_page if self.page is None else self.page)

    def following(self, ask: Ask, page: Page | None) -> Ask | None:
        return self._at(ask, ask.place + 1) if self.maximum_page is None or ask.place + 1 < self.maximum_page else None

    def totals(self, page: Page) -> ListSize:
        if self.page not in (None, self.base_page):
            # The read begins in the middle of the list.
            return ListSize()
        found = super().totals(page)
        # As in dlt, `total_path` names a number of pages here.
        return found if self.looks_for_totals else ListSize(pages=found.rows)

    def _at(self, ask: Ask, number: int) -> Ask:
        return replace(ask.with_value(number, self.page_param, self.page_body_path), place=number)


PAGINATORS: dict[str, type[Paginator]] = {
    "json_link": JsonLink,
    "header_link": HeaderLink,
    "offset": Offset,
    "page_number": PageNumber,
    "cursor": Cursor,
    "header_cursor": HeaderCursor,
    "single_page": Paginator,
}


def guessed(page: Page, shows_more: bool) -> Paginator:
    """A wrong guess loses nothing: the server refuses the parameter or repeats its page, which fails the table."""
    pointers = page.pointers()
    if link := next((path for path, value in pointers.items() if path == "Link" or is_link(value)), None):
        return HeaderLink() if link == "Link" else JsonLink(next_url_path=link)
    if page.number(TOTAL_PAGES):
        return PageNumber()
    if tokens := [*pointers, *page.likely_tokens()]:
        return Cursor(cursor_path=tokens[0], cursor_param=_parameter_for(tokens[0]))
    return Offset(limit=None) if shows_more else Paginator()


def _parameter_for(path: str) -> str:
    """`meta.next_offset` gives `offset`, and `nextPageToken` gives `pageToken`."""
    name = re.sub(r"(?i)^(x-)?next[_-]?", "", path.rpartition(".")[2])
    return "cursor" if not name or "cursor" in name.lower() else name[0].lower() + name[1:]
