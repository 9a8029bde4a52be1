"""Makes each seed a table with a CSV source and the types that dbt gave it."""

import csv
import re
from pathlib import Path

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sql.types import SOME_DECIMAL, declarable, written_type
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
_OPTIONS = {"type": "csv", "path": "{object}", "header": True, "skip_rows": 0, "skip_footer": 0}
_NULLS = ["null", "NULL", "Null"]


def convert_seed(draft: DraftProject, table: DraftTable) -> None:
    node, manifest = table.node, draft.manifest
    file, delimiter = manifest.package_folder(node) / node["original_file_path"], node["config"].get("delimiter") or ","
    inferred, stored = _inferred_types(file, delimiter), manifest.stored_columns(node)
    declared = {name.lower(): text for name, text in (node["config"].get("column_types") or {}).items()}
    table.columns = {}
    for name, guess in inferred.items():
        text = declared.get(name.lower())
        kind = written_type(text, manifest.adapter) if text else stored.get(folded(name), guess)
        # Snowflake's catalog does not say whether a number is whole.
        kind = guess if kind == SOME_DECIMAL and not text else kind
        if not declarable(kind):
            draft.report.add(Topic.DECIDE, node["name"], f"`{name}` is text here: a CSV file can't hold its type.")
        table.columns[folded(name)] = kind or "string"
        table.declare_column(name, type=declarable(kind) or "string")
    system = "seeds" if delimiter == "," else f"seeds_{ord(delimiter[0])}"
    draft.systems[system] = {**_OPTIONS, "delimiter": delimiter, "null_values": _NULLS}
    table.keys |= {"source": {"system": system, "object": draft.add_file(draft.place_of(node), file)}}
    table.keys["strategy"] = "replace"
    draft.report.counts["Seeds"] += 1


def _inferred_types(file: Path, delimiter: str) -> dict[str, str]:
    """A column without values is one of integers, as in dbt."""
    try:
        with file.open(encoding="utf-8-sig", newline="") as text:
            rows = csv.reader(text, delimiter=delimiter)
            fitting = {name.strip(): list(_SPELLINGS) for name in next(rows, [])}
            for row in rows:
                for kinds, value in zip(fitting.values(), map(str.strip, row), strict=False):
                    if kinds and value.lower() not in ("", "null"):
                        kinds[:] = [kind for kind in kinds if _SPELLINGS[kind].fullmatch(value)]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise PipetreeError(f"The seed {file} can't be read: {error}. Mend it, or run `dbt deps`.") from None
    return {name: kinds[0] if kinds else "string" for name, kinds in fitting.items() if name}
