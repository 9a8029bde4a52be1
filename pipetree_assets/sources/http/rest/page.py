"""One answer of a web API: its rows, and what the rest of it says about further ones."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
from jsonpath_ng.exceptions import JSONPathError
from jsonpath_ng.ext.parser import parse

from pipetree_assets.errors import SourceError

# The ends of the paths under which APIs say these things, in lower case and without `_`, `-` and `@`.
# A colon counts as a dot.
MORE = r"has(more|next)\w*|more((results|records|items)\w*)?|exceededtransferlimit"
NO_MORE = r"(is)?last(page)?|done|endofstream"
NEXT = r"(x)?next(page|records)?[.]?(link|ur[il]|href|cursor|token|offset|marker|after)?|continuation(token)?"
# These may also be a place from which to ask for changes later, so they count only where the paging is guessed.
_MAYBE_NEXT = r"(after|end)?cursor|after|continue|offset|marker|bookmark|(page|pagination)token|scrollid|next\w*start"
TOTAL_ROWS = (
    r"(?<!shards[.])(x|xwp)?total(count|results|items|records|rows|size|elements|entries|[.]value)?"
    r"|odata[.]count|numfound"
)
TOTAL_PAGES = r"(x|xwp)?totalpages|lastpage|(num|nb)?pages|(pagination|paging|meta)[.]pagecount"
_NOT_ROWS = "|".join([MORE, NO_MORE, NEXT, TOTAL_ROWS, TOTAL_PAGES, "count|meta|links?|messages|warnings|sort"])
_DOUBLE_DIGITS = 15
_parsed = cache(parse)


class Page:
    def __init__(self, response: requests.Response, selector: str | None) -> None:
        self.response, self.body = response, _body(response)
        self.selector = selector or _only_list(self.body)
        found = self._find(self.selector) if self.selector else []
        is_null = found == [None]
        self.has_list = not is_null and (bool(found) or self._has_empty_list())
        self.rows: list[Any] = [] if is_null else found
        if len(found) == 1 and isinstance(found[0], list):
            self.rows = found[0]
        # Every value outside the rows, by its path.
        self.facts = _header_facts(response) | dict(_outside(self.body, set(map(id, self.rows))))
        # Some APIs write null for an empty list, or leave it out and count 0.
        counts_none = selector and self.number(f"{TOTAL_ROWS}|resultsizeestimate") == 0
        self.is_blank = bool(not self.body or is_null or counts_none)
        if not all(isinstance(row, dict) for row in self.rows):
            raise SourceError("its rows are no JSON objects. Check `data_selector`")

    def at(self, path: str) -> Any:
        """A key with a dot, such as `@odata.nextLink`, is found among the facts."""
        return self.facts[path] if path in self.facts else next(iter(self._find(path)), None)

    def named(self, pattern: str, *kinds: type) -> dict[str, Any]:
        """Returns the facts of these types whose paths end as the pattern says."""
        fitting = ((path, value) for path, value in self.facts.items() if type(value) in kinds)
        return {path: value for path, value in fitting if re.search(f"(^|[.])({pattern})$", _folded(path))}

    def number(self, pattern: str) -> int | None:
        return next((int(n) for n in self.named(pattern, int, str).values() if str(n).isdecimal()), None)

    def says_more(self, path: str | None) -> bool | None:
        """Returns None if the page says neither that there is more nor that it is the last."""
        if path and (said := self.at(path)) is not None:
            return str(said).lower() not in ("false", "0")
        said = [*self.named(MORE, bool).values(), *(not last for last in self.named(NO_MORE, bool).values())]
        return any(said) if said else None

    def pointers(self) -> dict[str, Any]:
        """Returns the links and tokens that lead to a further page, by path."""
        found = {path: value for path, value in self.named(NEXT, str, int).items() if value}
        return ({"Link": link["url"]} if (link := self.response.links.get("next")) else {}) | found

    def likely_tokens(self) -> list[str]:
        """Returns the paths of values that may lead to a further page.

        One that we sent, or a plain offset, does not.
        """
        sent = {value for _, value in parse_qsl(urlsplit(self.response.url).query)}
        found = {path: str(value) for path, value in self.named(_MAYBE_NEXT, str, int).items() if value}
        places = [path for path, value in found.items() if path.lower().endswith("offset") and value.isdecimal()]
        return [path for path, value in found.items() if value not in sent and path not in places]

    def other_pages(self) -> list[str]:
        """Returns the paths of links to this same list under a name that we don't know."""
        here, known = urlsplit(self.response.url), r"self|first|last|prev|delta|current|sync|^(ur[il]|href|link)$|\bid$"
        links = {path: urlsplit(value) for path, value in self.named(".*", str).items() if is_link(value)}
        others = (path for path, url in links.items() if url.path == here.path and url.query not in ("", here.query))
        return [path for path in others if not re.search(known, _folded(path))]

    def complaint(self) -> str | None:
        """Returns the key under which an answer with status 200 reports a failure."""
        body = self.body if isinstance(self.body, dict) and self.rows != [self.body] else {}
        failed = [key for key in ("errors", "error", "incomplete_results") if body.get(key) and body[key] != self.rows]
        return next(iter(failed + [key for key in ("ok", "success") if body.get(key) is False]), None)

    def without_rows(self) -> SourceError:
        keys = f"It has the keys {', '.join(list(self.body)[:20])}" if type(self.body) is dict else "It is no object"
        if self.selector is None:
            return SourceError(f"it is not clear where the rows are. Set `data_selector`, `$` for all. {keys}")
        shown = self.selector.strip("'")
        return SourceError(f"the answer has no `{shown}`. {keys}")

    def _has_empty_list(self) -> bool:
        """`edges[*].node` matches nothing in a page without rows, but `edges` is there."""
        above, star, _ = (self.selector or "").partition("*")
        return bool(star and self._find(above.rstrip("[.") or "$"))

    def _find(self, path: str) -> list[Any]:
        # Plain names are quoted, since JSONPath has no room for such as `hydra:member`.
        is_plain = re.fullmatch(r"[\w@:-]+([.][\w@:-]+)*", path)
        quoted = ".".join(f"'{name}'" for name in path.split(".")) if is_plain else path
        try:
            return [match.value for match in _parsed(quoted).find(self.body)]
        except JSONPathError as error:
            raise SourceError(f"`{path}` is no JSONPath: {error}") from None
        except (IndexError, KeyError):
            return []


def is_link(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(r"https?://|/[\w./-]*([?]|$)|[\w./-]*[?]\S*=", value))


def _header_facts(response: requests.Response) -> dict[str, Any]:
    facts: dict[str, Any] = {name: value for name, value in response.headers.items() if name.lower().startswith("x-")}
    facts["Content-Range.total"] = response.headers.get("Content-Range", "").partition("/")[2]
    # Sentry always links to a further page, and says whether that has results.
    if results := response.links.get("next", {}).get("results"):
        facts["Link.has_more"] = results != "false"
    return facts


def _body(response: requests.Response) -> Any:
    if response.status_code == requests.codes.no_content:
        return []
    kind = response.headers.get("Content-Type", "")
    try:
        # JSON is UTF-8, but `requests` would take `text/plain` for Latin-1.
        text = response.text if "charset" in kind.lower() else response.content
        return json.loads(text, parse_float=lambda digits: (Decimal if len(digits) > _DOUBLE_DIGITS else float)(digits))
    except ValueError:
        raise SourceError(f"the answer is no JSON in UTF-8, but {kind or 'something else'}") from None


def _only_list(body: Any) -> str | None:
    if not isinstance(body, dict):
        return "$" if isinstance(body, list) else None
    if isinstance(body.get("d"), dict) and "results" in body["d"]:
        # OData 2.
        return "d.results"
    keys = [key for key in body if key.lower() not in ("errors", "error")]
    lists = [key for key in keys if isinstance(body[key], list)]
    own = [key for key in keys if not re.fullmatch(_NOT_ROWS, _folded(key))]
    if len(lists) > 1:
        lists = [key for key in lists if key in own and all(isinstance(item, dict) for item in body[key])]
    elif not any(body[key] for key in lists):
        # No rows are here. They may be deeper down, unless nothing else is there.
        is_deeper = any(item and isinstance(item, list) for key in own for item in _values(body[key]))
        lists = [] if is_deeper else lists or [key for key in own if body[key] is None and len(own) == 1]
    return "'" + lists[0].replace("'", "\\'") + "'" if len(lists) == 1 else None


def _values(value: Any) -> list[Any]:
    return [leaf for item in value.values() for leaf in _values(item)] if isinstance(value, dict) else [value]


def _outside(value: Any, rows: set[int], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, item in value.items() if isinstance(value, dict) and id(value) not in rows else ():
        if isinstance(item, dict):
            yield from _outside(item, rows, f"{path}{key}.")
        elif not isinstance(item, list):
            yield path + key, item
        else:
            # Some APIs list their links, as in `[{"rel": "next", "href": ...}]`.
            for link in (each for each in item if isinstance(each, dict) and id(each) not in rows):
                if link.get("rel", link.get("relation")) == "next":
                    yield f"{path}{key}.next", link.get("href", link.get("url"))


def _folded(path: str) -> str:
    return re.sub(r"[_@-]", "", path.lower()).replace(":", ".")
