"""`skip_footer` and `escape`: filters that turn a file's lines into those of a standard CSV file."""

import io
import re
from collections import deque
from collections.abc import Iterable, Iterator


class LineStream(io.TextIOBase):
    """Filtered lines as a stream again. Each read gives whole lines."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return next(self._lines, "")

    def read(self, size: int | None = -1, /) -> str:
        lines, length = [], 0
        for line in self._lines:
            lines.append(line)
            length += len(line)
            if size is not None and 0 <= size <= length:
                break
        return "".join(lines)


def without_footer(lines: Iterable[str], count: int) -> Iterator[str]:
    """Returns all but the last `count` lines that are not blank."""
    pending: deque[str] = deque()
    filled = 0
    for line in lines:
        pending.append(line)
        filled += not line.isspace()
        while filled > count:
            filled -= not pending[0].isspace()
            yield pending.popleft()


def with_doubled_quotes(lines: Iterable[str], escape: str, delimiters: str) -> Iterator[str]:
    r"""`"a \"b\" \\"` becomes `"a ""b"" \"`.

    Arrow's own `escape_char` would also drop the backslash of `C:\temp`, which writers leave as it is.
    """
    sign, between = re.escape(escape), re.escape(delimiters)
    value = re.compile(
        rf'(?<![^{between}])(?:( *")((?:[^"{sign}]++|{sign}.?|"")*+)("|\Z)|([^"\n{between}]*{sign}"[^\n{between}]*))',
        re.DOTALL,
    )
    escaped = re.compile(rf'{sign}(["{sign}])')
    is_open = False

    def standard(found: re.Match[str]) -> str:
        nonlocal is_open
        opening, inside, closing, unquoted = found.groups()
        is_open = closing == ""
        text = escaped.sub(lambda pair: pair[1].replace('"', '""'), unquoted or inside)
        return f'"{text}"' if unquoted else opening + text + closing

    for line in lines:
        if is_open:
            yield value.sub(standard, f'"{line}')[1:]
        else:
            yield value.sub(standard, line) if '"' in line else line
