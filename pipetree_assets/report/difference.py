"""The rows that come, go and change in a table, as text and as Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pipetree_assets.report.digest import format_error, one_line, shorten
from pipetree_assets.report.tables import table_lines
from pipetree_assets.results import SKIPPED, RunDigest

_MAX_REMARK = 1000


@dataclass(frozen=True)
class Sample:
    count: int = 0
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True)
class ColumnChange:
    name: str
    count: int
    # The key, and the value before and after.
    examples: list[tuple[str, str, str]]


@dataclass(frozen=True)
class Difference:
    came: Sample = Sample()
    went: Sample = Sample()
    changed: int = 0
    # By which rows were paired. Without one, a changed row goes and comes.
    key: list[str] = field(default_factory=list)
    columns: list[ColumnChange] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        return f"{self.came.count} row(s) come, {self.went.count} go, {self.changed} change"

    def parts(self) -> Iterator[tuple[str, list[str], list[list[str]]]]:
        """Yields the title, the columns and the rows of each part."""
        for title, sample in (("Come", self.came), ("Go", self.went)):
            if sample.count:
                yield (
                    title + f" ({len(sample.rows)} shown)" * (len(sample.rows) < sample.count),
                    sample.columns,
                    sample.rows,
                )
        changes = [
            ["", "", *example] if place else [column.name, str(column.count), *example]
            for column in self.columns
            for place, example in enumerate(column.examples)
        ]
        if changes:
            yield "Change", ["column", "rows", ", ".join(self.key), "before", "after"], changes


def format_difference(fqn: str, difference: Difference) -> str:
    lines = [f"{fqn}: {difference.summary}", *(f"  {one_line(remark)}" for remark in difference.remarks)]
    for title, columns, rows in difference.parts():
        lines += [f"  {title}", *(f"    {line}" for line in table_lines(columns, rows))]
    return "\n".join(lines)


def format_markdown(digest: RunDigest, differences: Mapping[str, Difference], abandoned: Sequence[str]) -> str:
    """Describes a whole dry run, for a pull request."""
    results = [result for result in digest.results.values() if result.status != SKIPPED]
    gone = [f"Stored, but no longer built: {', '.join(map(_code, abandoned))}"] if abandoned else []
    if not results:
        return "\n\n".join(["### Dry run: no table to build", *gone])
    overview, sections = [], []
    for result in results:
        found = differences.get(result.table_fqn, Difference())
        counts = [found.came.count, found.went.count, found.changed]
        has_counts = result.has_succeeded
        overview.append([_code(result.table_fqn), result.status, *(str(count) * has_counts for count in counts)])
        remarks = filter(None, [format_error(result), *found.remarks, *result.notes])
        blocks = ["\n".join(f"- {_code(shorten(remark, _MAX_REMARK))}" for remark in remarks)]
        for title, columns, rows in found.parts():
            blocks += [title, _table(list(map(_code, columns)), [[cell and _code(cell) for cell in r] for r in rows])]
        sections += [f"#### {_code(result.table_fqn)}", *filter(None, blocks)] if any(blocks) else []
    head = f"### Dry run: {'succeeded' if digest.succeeded else 'FAILED'}"
    return "\n\n".join([head, _table(["Table", "Status", "Come", "Go", "Change"], overview), *gone, *sections])


def _table(columns: list[str], rows: list[list[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _code(text: str) -> str:
    """In a code span, data is no link, tag or mention."""
    text = one_line(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
