"""Walks through a list's pages. It ends only on evidence that the list is complete, and else fails."""

from collections.abc import Callable, Iterator
from typing import Any

import requests

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.http.rest.page import NEXT, Page
from pipetree_assets.sources.http.rest.paginators import (
    Ask,
    Counting,
    Cursor,
    ListSize,
    Offset,
    PageNumber,
    Paginator,
    guessed,
)

_USUAL_PAGE_SIZES = {10, 20, 25, 30, 50, 100, 200, 250, 500, 1000}
_MOST_EMPTY_PAGES = 1000
_NO_SUCH_PAGE = (400, 404, 416, 422)


class Walk:
    def __init__(self, send: Callable[[Ask], requests.Response], paginator: Paginator | None, selector: str | None):
        self._send, self._selector = send, selector
        self._paginator, self._is_guess = paginator or Paginator(), paginator is None
        self._last: Page | None = None
        # What the API has said that there is, and what has come.
        self._total_rows: int | None = None
        self._total_pages: int | None = None
        self._rows = paginator.offset if isinstance(paginator, Offset) else 0
        self._pages = 0

    def rows(self, first: Ask) -> Iterator[dict[str, Any]]:
        ask: Ask | None = self._paginator.first(first)
        asked, empty_pages = set[str](), 0
        while ask:
            asked.add(repr(ask))
            response, paginator = self._send(ask), self._paginator
            if isinstance(paginator, PageNumber) and self._shows_that_pages_start_at_1(paginator, ask, response):
                ask = paginator.following(ask, None)
                continue
            if self._is_past_the_end(response):
                break
            page = self._page(response)
            if self._repeats(page):
                return self._end_at_repeat(ask, page)
            yield from self._take(page)
            if self._is_guess and self._pages == 1:
                self._guess(ask, page)
            empty_pages = 0 if page.rows else empty_pages + 1
            before, ask = ask, self._following(ask, page)
            if (ask != before and repr(ask) in asked) or empty_pages > _MOST_EMPTY_PAGES:
                raise SourceError("the pages would never end. Check `paginator`, or set `stop_after_empty_page: true`")

    @property
    def _has_all_rows(self) -> bool:
        return self._rows == self._total_rows

    def _page(self, response: requests.Response) -> Page:
        if self._is_guess and isinstance(self._paginator, Counting | Cursor) and response.status_code in _NO_SUCH_PAGE:
            raise SourceError("the API has more rows, and refused our guess at how to ask for them. Set `paginator`")
        response.raise_for_status()
        page, last = Page(response, self._selector), self._last
        if key := page.complaint():
            raise requests.HTTPError(f"the answer reports `{key}`", response=response)
        # Some APIs leave an empty list out, or write null for it.
        is_like_the_last = last and isinstance(page.body, dict) and page.body.keys() <= set(last.body)
        if not page.has_list and (self._says_more(last) or not (page.is_blank or is_like_the_last)):
            raise page.without_rows()
        if not page.rows and self._says_more(last) and self._says_more(page) is None:
            raise SourceError("it is empty, although the page before it says that there is more")
        self._selector = page.selector
        return page

    def _is_past_the_end(self, response: requests.Response) -> bool:
        if not (self._last and isinstance(self._paginator, Counting) and response.status_code in _NO_SUCH_PAGE):
            return False
        return self._has_all_rows or (response.status_code == 404 and not self._sign_of_more(self._last))

    def _shows_that_pages_start_at_1(self, paginator: PageNumber, ask: Ask, response: requests.Response) -> bool:
        """Such an API refuses page 0, leaves it empty, or gives its first or its last page for it."""
        if ask.place == 1:
            return not self._is_past_the_end(response) and self._repeats(self._page(response))
        if ask.place != 0:
            return False
        if response.status_code in _NO_SUCH_PAGE or not (page := self._page(response)).rows:
            return True
        return self._says_more(page) is False and self._has_rows(paginator.following(ask, page))

    def _has_rows(self, ask: Ask | None) -> bool:
        if ask is None or (response := self._send(ask)).status_code in _NO_SUCH_PAGE:
            return False
        response.raise_for_status()
        return bool(Page(response, self._selector).rows)

    def _repeats(self, page: Page) -> bool:
        return bool(self._last and page.rows and page.rows == self._last.rows[-len(page.rows) :])

    def _end_at_repeat(self, ask: Ask, page: Page) -> None:
        """Past its end, an API may give its last rows again. So does one that ignores our parameter."""
        stands_still = self._pages > 1 and self._paginator.following(ask, page) == ask
        is_end = self._has_all_rows or stands_still or self._says_more(page) is False
        if not is_end or self._says_more(page) or self._missing():
            raise SourceError("it repeats the page before it. Set `paginator` to the API's own way and parameters")

    def _take(self, page: Page) -> list[dict[str, Any]]:
        rows, before = page.rows, self._total_rows
        total_rows, total_pages = self._paginator.totals(page) if rows or not self._last else ListSize()
        if self._last and isinstance(self._paginator, Counting) and total_rows and before and before > self._rows:
            # The later rows have moved by a place. After a delete, one of them has slipped onto a page that is read.
            if total_rows < before:
                raise TransientError(f"The API's total fell from {before} to {total_rows} during the read.")
            rows = [row for row in rows if row not in self._last.rows] if total_rows > before else rows
        self._total_rows = before if total_rows is None else min(total_rows, before or total_rows)
        self._total_pages = total_pages or self._total_pages
        self._last, self._rows, self._pages = page, self._rows + len(rows), self._pages + 1
        return rows

    def _guess(self, ask: Ask, page: Page) -> None:
        self._paginator = guessed(page, bool(self._sign_of_more(page)))
        has_said = self._says_more(page) is False or self._total_rows is not None or page.named(NEXT, type(None), str)
        sizes = {*map(str, _USUAL_PAGE_SIZES), *map(str, ask.params.values())} - {"0", "1"}
        if type(self._paginator) is Paginator and not has_said and str(len(page.rows)) in sizes:
            raise SourceError(
                f"its {len(page.rows)} rows look like a full page, and nothing shows whether there are more. "
                "Set `paginator`, to `single_page` if the API has no more"
            )

    def _following(self, ask: Ask, page: Page) -> Ask | None:
        paginator, says_more = self._paginator, self._says_more(page)
        following = paginator.following(ask, page)
        if isinstance(paginator, Counting) and following is None:
            # The user has set a maximum.
            return None
        is_counted_out = isinstance(paginator, PageNumber) and self._pages == self._total_pages
        # A cursor that stays the same may be a handle on the server, so only a page without new rows ends it.
        is_run_out = not page.rows and (paginator.stop_after_empty_page or following == ask or self._has_all_rows)
        if following and says_more is not False and not (is_counted_out or is_run_out):
            return following
        # An API may point onwards from its last page too: with the cursor that it was given, or to an empty page.
        sign = self._sign_of_more(page, heeds_pointers=following is None and says_more is None)
        if sign:
            raise SourceError(f"{sign}, but the paging ends here. Set `paginator` to the API's own way and keys")
        return None

    def _says_more(self, page: Page | None) -> bool | None:
        return page.says_more(self._paginator.has_more_path) if page else None

    def _sign_of_more(self, page: Page, *, heeds_pointers: bool = True) -> str | None:
        pointers = [*page.pointers(), *(page.other_pages() if self._pages == 1 else ())] if heeds_pointers else []
        if self._says_more(page) is not False and pointers:
            return f"`{pointers[0]}` leads to a further page"
        return "the answer says that there is more" if self._says_more(page) else self._missing()

    def _missing(self) -> str | None:
        # Where a total is under the name `count`, that may also be the number of rows on one page.
        total_rows = self._total_rows
        if total_rows is None and self._last and self._paginator.looks_for_totals:
            total_rows = self._last.number("count")
        for what, total, read in (("rows", total_rows, self._rows), ("pages", self._total_pages, self._pages)):
            if total and total > read and (self._rows or what == "rows"):
                return f"the API counts {total} {what} and gave {read} (if that is no total, set `total_path: null`)"
        return None
