"""Finds a table of a Dynamics 365 export by following its manifests."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.dynamics.export import csv_files
from pipetree_assets.sources.dynamics.metadata import read_document, schema_of, understood
from pipetree_assets.sources.files.listing import for_each
from pipetree_assets.storage import FileInfo, Location

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Exported:
    schema: pa.Schema
    # Their paths start at the export's root.
    files: list[FileInfo]


class Manifests:
    """Holds the manifests below one area of the export: `Tables` or `ChangeFeed`."""

    def __init__(self, root: Location, area: str) -> None:
        self._root = root
        self._declarations: list[tuple[str, str, dict[str, Any]]] = []
        paths = [f"{area}/{area}.manifest.cdm.json"]
        seen = set(paths)
        while paths:
            documents = zip(paths, for_each(read_document, [root / path for path in paths]), strict=True)
            below = []
            for path, manifest in documents:
                with understood(root / path):
                    self._declarations += [(each["entityName"], path, each) for each in manifest.get("entities") or []]
                    below += [self._path(path, each["definition"]) for each in manifest.get("subManifests") or []]
            paths = sorted(path for path in set(below) - seen if "/resolved/" not in path)
            seen.update(paths)

    @property
    def names(self) -> list[str]:
        return [name for name, _, _ in self._declarations]

    def table(self, name: str) -> Exported | None:
        """A table that has moved leaves its metadata behind, so the place that has files counts."""
        found = [
            (path, each, self._files(path, each))
            for known, path, each in self._declarations
            if known.lower() == name.lower()
        ]
        filled = list({files[0].path: (path, each, files) for path, each, files in found if files}.values())
        if len(filled) > 1:
            places = " and ".join(posixpath.dirname(files[0].path) for _, _, files in filled)
            raise SourceError(f"{self._root} has files of `{name}` in {places}. Remove the folder that is out of date.")
        if not found:
            return None
        path, declaration, files = (filled or found)[0]
        with understood(self._root / path):
            document, _, entity = declaration["entityPath"].rpartition("/")
        file = self._root / self._path(path, document)
        if not (content := read_document(file)):
            raise SourceError(f"{file} is missing or empty, though {path} names it for the columns of `{name}`.")
        with understood(file):
            definitions = [each for each in content["definitions"] if "hasAttributes" in each]
            definition = next((each for each in definitions if each.get("entityName") == entity), definitions[0])
            return Exported(schema_of(list(_attributes(definition["hasAttributes"])), file), files)

    def _files(self, manifest: str, declaration: dict[str, Any]) -> list[FileInfo]:
        files: dict[str, FileInfo] = {}
        with understood(self._root / manifest):
            for partition in declaration.get("dataPartitions") or []:
                path = self._path(manifest, partition["location"])
                if file := (self._root / path).info():
                    files[path] = file
                elif csv_files(self._root / posixpath.dirname(path)):
                    raise SourceError(f"{self._root / path} is missing, though {manifest} lists it.")
            for pattern in declaration.get("dataPartitionPatterns") or []:
                folder = self._path(manifest, pattern.get("rootLocation") or ".")
                files |= {f"{folder}/{it.path}": it for it in (self._root / folder).files() if _fits(it.path, pattern)}
        return [replace(files[path], path=path) for path in sorted(files)]

    def _path(self, manifest: str, written: str) -> str:
        """Returns the path from the export's root. One with a namespace or a leading `/` starts above the root."""
        area = manifest.partition("/")[0]
        bare = re.sub(r"^\w+:", "", written)
        if bare != written or bare.startswith("/"):
            _, found, rest = f"/{bare}/".partition(f"/{area}/")
            if found:
                return posixpath.normpath(f"{area}/{rest}")
        return posixpath.normpath(posixpath.join(posixpath.dirname(manifest), bare.lstrip("/")))


def _fits(path: str, pattern: dict[str, Any]) -> bool:
    if not path.lower().endswith(".csv"):
        return False
    glob = pattern.get("globPattern")
    expression = _glob_expression(glob) if glob else pattern.get("regularExpression") or ".*"
    try:
        return any(re.fullmatch(expression, form, re.I) for form in (path, f"/{path}"))
    except re.error as error:
        raise ValueError(str(error)) from error


def _glob_expression(glob: str) -> str:
    """Only `**` crosses folders. `fnmatch` lets `*` do so too."""

    def translate(token: re.Match[str]) -> str:
        is_set = len(token[0]) > 1 and token[0][0] == "["
        return token[0].replace("[!", "[^") if is_set else _WILDCARDS.get(token[0], re.escape(token[0]))

    return re.sub(r"\*\*/?|\[[^\]]+\]|.", translate, glob.lstrip("/"))


def _attributes(members: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for member in members:
        group = member.get("attributeGroupReference")
        yield from _attributes(group["members"]) if group else [member]
