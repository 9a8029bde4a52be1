"""A format of dates and times, in Spark's letters or `strftime`'s, as a regular expression."""

import re
from functools import cache

_MONTHS = "january february march april may june july august september october november december"
MONTH_NAMES = [*_MONTHS.split(), *(month[:3] for month in _MONTHS.split())]
# Spark's pattern letters and `strftime` codes, and what each matches.
_FIELDS = {
    code: pattern
    for codes, pattern in [
        ("yyyy y %Y", r"(?P<year>\d{4})"),
        ("yy %y", r"(?P<short_year>\d\d)"),
        ("MM M %m", r"(?P<month>\d\d?)"),
        ("MMMM MMM %B %b", f"(?P<month_name>{'|'.join(MONTH_NAMES)})"),
        ("dd d %d", r"(?P<day>\d\d?)"),
        ("EEEE EEE E %A %a", "[a-z]+"),
        ("HH H %H", r"(?P<hour>\d\d?)"),
        # Synapse Link may put AM or PM after an hour from 0 to 23.
        ("hh h %I", r"(?P<hour>2[0-3]|[01]?\d)"),
        ("a %p", "(?P<half>[ap]m)"),
        ("mm m %M", r"(?P<minute>\d\d?)"),
        ("ss s %S", r"(?P<second>\d\d?)"),
        (" ".join(["%f", *("S" * n for n in range(1, 10))]), r"(?P<fraction>\d+)"),
        ("XXX XX X xxx xx x Z %z", r"(?P<zone>Z|[+-]\d\d(?::?\d\d)?)"),
    ]
    for code in codes.split()
}


@cache
def time_pattern(written: str) -> str:
    """Returns the regular expression for a format such as `dd.MM.yyyy` or `%d.%m.%Y`."""
    tokens = [token[0] for token in re.finditer("%.|." if "%" in written else r"'[^']*'|([A-Za-z])\1*|.", written)]
    parts = []
    for token in tokens:
        if token.startswith("%") or (token.isascii() and token.isalpha() and "%" not in written):
            if token not in _FIELDS:
                raise ValueError(f"`{token}` in `{written}` is not known. An example is `dd.MM.yyyy HH:mm:ss`")
            parts.append(_FIELDS[token])
        else:
            parts.append(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", token.strip("'")))
    pattern = "".join(parts)
    fields = [name.removeprefix("short_").removesuffix("_name") for name in re.findall(r"\?P<(\w+)>", pattern)]
    if len(set(fields)) < len(fields) or not {"year", "month", "day"} <= set(fields):
        raise ValueError(f"`{written}` needs year, month and day once each. `MM` is the month and `mm` the minute")
    if ("half" in fields) != bool({"hh", "h", "%I"} & set(tokens)):
        raise ValueError(f"`{written}` needs `HH` for hours to 23, or `hh` together with `a` for AM and PM")
    # With no separator beside it, as in `yyyyMMdd`, a field must have both its digits.
    if re.search(r"\)\(\?P<(month|day|hour|minute|second|year|short_year)>", pattern):
        pattern = pattern.replace(r"\d\d?", r"\d\d")
    return f"(?i)^{pattern}$"
