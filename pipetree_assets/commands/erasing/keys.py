"""The keys that the user asks to erase."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from pipetree_assets.config.column_names import folded
from pipetree_assets.config.model import AUDIT_COLUMNS
from pipetree_assets.errors import UsageError
from pipetree_assets.sources.files.csv.rows import CsvRows
from pipetree_assets.sources.files.options import FileOptions
from pipetree_assets.sources.files.text import open_text
from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.erasing.hashes import Keys, joined
from pipetree_assets.table.erasing.key_text import key_texts


@dataclass(frozen=True)
class AskedKeys:
    # By the table that they are for; under None, those for every selected table.
    by_table: Mapping[str | None, Keys]

    @property
    def all(self) -> Keys:
        return joined(*self.by_table.values())

    def of(self, fqn: str | None) -> Keys:
        return joined(*(self.by_table.get(table, {}) for table in (None, fqn)))


def asked_keys(
    pairs: Sequence[str], files: Sequence[Path], tables: Collection[str], columns: set[str], note: Callable[[str], None]
) -> AskedKeys:
    """`columns` are those of the warehouse's tables, by which a file's header is told from its title."""
    rows: dict[tuple[str | None, tuple[str, ...]], list[Sequence[str]]] = defaultdict(list)
    for pair in pairs:
        column, _, value = pair.partition("=")
        if not (column.strip() and value.strip()):
            raise UsageError("Write each --key as COLUMN=VALUE, with a value, such as --key customer_id=7.")
        table, column = _table_and_column(column.strip(), tables, columns)
        rows[table, (folded(column),)].append([value])
    for file in files:
        for names, values in _rows_of(file, columns, note):
            rows[None, names].append(values)
    if not rows:
        raise UsageError("There is no key to erase. Give --key COLUMN=VALUE, or --keys-from a CSV file with a header.")
    if ours := next((name for _, names in rows for name in names if name in AUDIT_COLUMNS), None):
        raise UsageError(f"`{ours}` is an audit column, which no batch has. To undo a run, use `pipetree rollback`.")
    by_table: dict[str | None, dict[tuple[str, ...], set[str]]] = defaultdict(dict)
    for (table, names), keys in rows.items():
        texts = key_texts([pa.array(parts, pa.string()) for parts in zip(*keys, strict=True)])
        by_table[table][names] = set(texts.to_pylist())
    return AskedKeys(dict(by_table))


def _table_and_column(written: str, tables: Collection[str], columns: set[str]) -> tuple[str | None, str]:
    """`customer.id` is the `id` of one table, unless some column has that very name."""
    parts = [] if folded(written) in columns else written.split(".")
    # A full name has two parts, and a column's name may have dots of its own.
    for name, column in ((".".join(parts[:size]), ".".join(parts[size:])) for size in (2, 1) if len(parts) > size):
        found = [fqn for fqn in tables if name.lower() in (fqn.lower(), fqn.lower().partition(".")[2])]
        if len(found) > 1:
            raise UsageError(f"`{name}` could be {' or '.join(found)}. Write the full name.")
        if found:
            return found[0], column
    return None, written


def _rows_of(path: Path, columns: set[str], note: Callable[[str], None]) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    file, options = LocalLocation(path.absolute()), FileOptions.model_validate({"path": str(path)})
    with open_text(file, options.encoding) as stream:
        rows = CsvRows(stream, file, options, lambda _topic, text: note(text), dict.fromkeys(columns))
        if (header := rows.header) is None or not header.rows:
            raise UsageError(f"{path} has no keys. Its first line names the column, and each further line is a key.")
        # Spreadsheets save empty columns without a name.
        places = [place for place, name in enumerate(header.names) if name]
        names = tuple(folded(header.names[place]) for place in places)
        for _, table in rows.tables(header):
            for cells in zip(*(table.column(place).to_pylist() for place in places), strict=True):
                values = [(cell or "").strip() for cell in cells]
                if all(values):
                    yield names, values
                elif any(values):
                    raise UsageError(
                        f"{path} has a row without a value for `{names[values.index('')]}`. Each row is one key, of "
                        "all the file's columns together. For keys of different columns, use one file for each."
                    )
