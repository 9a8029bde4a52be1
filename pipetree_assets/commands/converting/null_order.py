"""Spells out in a model's own text where its warehouse sorted NULLs, which is often all that Spark needs added."""

import re

# Spark and BigQuery sort NULLs as the lowest values. These are the words for an ascending and a descending key.
_PLACES = {
    "duckdb": (" nulls last", ""),
    "postgres": (" nulls last", " nulls first"),
    "snowflake": (" nulls last", " nulls first"),
}
_TOKEN = re.compile(r"(?s)(--[^\n]*|/\*.*?\*/|\{#.*?#\}|\{%.*?%\})|\{\{.*?\}\}|'[^']*'|\w+|\S")
_ENDS = (")", "rows", "range", "limit", "offset")


def with_null_order(text: str, adapter: str) -> str:
    """`over (order by a, b desc)` becomes `over (order by a nulls last, b desc)`. A last `order by` stays."""
    tokens = [token for token in _TOKEN.finditer(text) if not token[1]] if adapter in _PLACES else []
    words, added = [token[0].lower() for token in tokens], dict[int, str]()
    for start in (place + 2 for place in range(len(words)) if words[place : place + 2] == ["order", "by"]):
        depth, last_words = 0, []
        for place, word in enumerate(words[start:], start):
            if depth == 0 and word in (",", *_ENDS):
                last_words.append(place - 1)
            if depth == 0 and word in _ENDS:
                unsaid = (last for last in last_words if words[last - 1] != "nulls")
                added |= {tokens[last].end(): _PLACES[adapter][words[last] == "desc"] for last in unsaid}
                break
            depth += (word == "(") - (word == ")")
    for end in sorted(added, reverse=True):
        text = text[:end] + added[end] + text[end:]
    return text
