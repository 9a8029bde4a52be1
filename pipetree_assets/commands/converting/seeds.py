"""Makes each seed a table with a CSV source and the types that dbt gave it."""

import csv
import io
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sql.types import INTEGERS, SOME_DECIMAL, declarable, is_decimal, written_type
from pipetree_assets.config.column_names import folded
from pipetree_assets.errors import PipetreeError

_DAY = r"\d{4}-\d\d-\d\d"
# dbt takes the first of these that fits all values of a column.
_SPELLINGS = {
    "int": re.compile(r"[-+]?0*\d{1,9}"),
    "bigint": re.compile(r"[-+]?0*\d{1,18}"),
    "double": re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"),
    "date": re.compile(_DAY),
    "timestamp": re.compile(rf"{_DAY}( \d\d:\d\d:\d\d|T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?"),
    "boolean": re.compile("(?i)true|false"),
}
# A seed has a header and rows and nothing else, so nothing is left to guess.
_OPTIONS = {"type": "csv", "path": "{object}", "header": True, "header_rows": 1, "skip_rows": 0, "skip_footer": 0}
_NULLS = ["null", "NULL", "Null"]
_TRUTHS = dict.fromkeys(("t", "y", "yes", "on"), "true") | dict.fromkeys(("f", "n", "no", "off"), "false")


def convert_seed(draft: DraftProject, table: DraftTable) -> None:
    node, manifest = table.node, draft.manifest
    file, delimiter = manifest.package_folder(node) / node["original_file_path"], node["config"].get("delimiter") or ","
    header, *rows = _read(file, delimiter)
    if not all(map(str.strip, header)) or any(row and not "".join(row).strip() for row in rows):
        sentence = "Empty rows are left out, and a column without a name is left out or gets another name than in dbt."
        draft.report.add(Topic.DIFFERS, node["name"], sentence)
    stored = manifest.stored_columns(node)
    declared = {name.lower(): text for name, text in (node["config"].get("column_types") or {}).items()}
    table.columns, is_rewritten = {}, False
    for place, name in enumerate(map(str.strip, header)):
        if not name:
            continue
        long_enough = [row for row in rows if place < len(row)]
        text, guess = declared.get(name.lower()), _inferred_type([row[place].strip() for row in long_enough])
        kind = written_type(text, manifest.adapter) if text else stored.get(folded(name), guess)
        # Snowflake's catalog does not say whether a number is whole.
        kind = guess if kind == SOME_DECIMAL and not text else kind
        if not declarable(kind):
            draft.report.add(Topic.DECIDE, node["name"], f"`{name}` is text here: a CSV file can't hold its type.")
        table.columns[folded(name)] = kind or "string"
        table.declare_column(name, type=declarable(kind) or "string")
        if _write_as_stored(long_enough, place, kind):
            is_rewritten = True
            sentence = "The seed's copy has these values as dbt stored them: rounded, as days, or `true` and `false`."
            draft.report.add(Topic.DIFFERS, f"{node['name']}.{name}", sentence)
    content = _as_csv([header, *rows], delimiter) if is_rewritten else file
    system = "seeds" if delimiter == "," else f"seeds_{ord(delimiter[0])}"
    draft.systems[system] = {**_OPTIONS, "delimiter": delimiter, "null_values": _NULLS}
    table.keys |= {"source": {"system": system, "object": draft.add_file(draft.place_of(node), content)}}
    table.keys["strategy"] = "replace"
    draft.report.counts["Seeds"] += 1


def _read(file: Path, delimiter: str) -> list[list[str]]:
    try:
        with file.open(encoding="utf-8-sig", newline="") as text:
            return list(csv.reader(text, delimiter=delimiter)) or [[]]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise PipetreeError(f"The seed {file} can't be read: {error}. Mend it, or run `dbt deps`.") from None


def _inferred_type(values: list[str]) -> str:
    """A column without values is one of integers, as in dbt."""
    given = [value for value in values if value.lower() not in ("", "null")]
    return next((kind for kind, spelling in _SPELLINGS.items() if all(map(spelling.fullmatch, given))), "string")


def _write_as_stored(rows: list[list[str]], place: int, kind: str | None) -> bool:
    """dbt's database casts values that a CSV source refuses for the column's type. Says whether there were any."""
    changed = [(row, new) for row in rows if (new := _cast(row[place].strip(), kind))]
    for row, new in changed:
        row[place] = new
    return bool(changed)


def _cast(value: str, kind: str | None) -> str | None:
    """Gives None for a value that can stay as it is written."""
    if kind == "boolean":
        return _TRUTHS.get(value.lower())
    if kind == "date" and re.match(rf"{_DAY}[ T]\d", value):
        return value[:10]
    if kind and (kind in INTEGERS or is_decimal(kind)) and (number := re.fullmatch(r"[-+]?\d*\.(\d+)", value)):
        scale = 0 if kind in INTEGERS else int(kind.rstrip(")").split(",")[1])
        if len(number[1]) > scale:
            return f"{Context(len(value), ROUND_HALF_UP).quantize(Decimal(value), Decimal(10) ** -scale):f}"
    return None


def _as_csv(rows: list[list[str]], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()
