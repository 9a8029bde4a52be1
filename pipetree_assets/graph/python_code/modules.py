"""The modules beside the pipeline file that a table's Python imports."""

import ast
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from pipetree_assets.graph.python_code.scan import parse_or_empty, words_in


class LocalModules:
    def __init__(self, base_dir: Path) -> None:
        self._base_dir = base_dir
        # By dotted name: the source and the names that it imports, or None if the module is not here.
        self._seen: dict[str, tuple[bytes, list[str]] | None] = {}

    def sources(self, names: Iterable[str]) -> dict[str, bytes]:
        """Returns the source of each local module that importing these names would run."""
        found: dict[str, bytes] = {}
        pending, visited = list(names), set()
        while pending:
            name = pending.pop()
            if name and name not in visited:
                visited.add(name)
                pending.append(name.rpartition(".")[0])
                if name not in self._seen:
                    self._seen[name] = self._read(name)
                if module := self._seen[name]:
                    found[name] = module[0]
                    pending += module[1]
        return found

    def _read(self, name: str) -> tuple[bytes, list[str]] | None:
        stem = self._base_dir.joinpath(*name.split("."))
        for file, package in [(stem / "__init__.py", name), (Path(f"{stem}.py"), name.rpartition(".")[0])]:
            if os.path.isfile(file) and os.access(file, os.R_OK):
                source = file.read_bytes()
                return source, imported_names(source, package)
        return None


@lru_cache(maxsize=1024)
def module_words(source: bytes) -> frozenset[str]:
    return frozenset(words_in(parse_or_empty(source)))


def imported_names(source: str | bytes, package: str = "") -> list[str]:
    """Returns every dotted name that the code imports and that might be a module."""
    names = []
    for node in ast.walk(parse_or_empty(source)):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom():
                anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
                names += [".".join(filter(None, [anchor, node.module, alias.name])) for alias in node.names]
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str() as name)],
            ):
                names.append(name)
    return names
