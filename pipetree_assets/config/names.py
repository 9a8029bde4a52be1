"""Finding a table by the names that people write."""

import re
from collections import defaultdict
from collections.abc import Iterable

from pipetree_assets.errors import ConfigError

_PART = r"\s*(?:`((?:[^`]|``)*)`|([^.`\s]+))\s*"


class TableNames:
    def __init__(self, full_names: Iterable[str]) -> None:
        self._matches: dict[tuple[str, ...], list[str]] = defaultdict(list)
        # Full and bare names, to suggest from.
        self.spellings: list[str] = []
        for fqn in sorted(full_names):
            schema, _, name = fqn.rpartition(".")
            self._matches[schema.lower(), name.lower()].append(fqn)
            self._matches[(name.lower(),)].append(fqn)
            self.spellings += [fqn, name]

    def resolve(self, name: str) -> str | None:
        """Returns the full name for `table`, `schema.table` or `catalog.schema.table`; None if no table has it."""
        if not re.fullmatch(rf"{_PART}(?:\.{_PART}){{0,2}}", name):
            return None
        parts = [(quoted or bare).lower() for quoted, bare in re.findall(_PART, name)]
        matches = self._matches.get(tuple(parts[-2:]), [])
        if len(matches) > 1:
            listed = ", ".join(matches[:10]) + (", ..." if len(matches) > 10 else "")
            raise ConfigError(f"`{name}` is ambiguous: it could be {listed}. Write the full name.")
        return matches[0] if matches else None
