"""Notices that the pipeline file, a file that it includes, logic, a macro or a module has been edited."""

import time
from contextlib import suppress
from pathlib import Path

from pipetree_assets.config.includes import YAML_ENDINGS
from pipetree_assets.graph.dependencies import Graph

_ENDINGS = (*YAML_ENDINGS, ".sql", ".py")
_LOOK_SECONDS = 1


class EditWatch:
    """It looks at whole folders, since a pattern under `include` may match a new file."""

    def __init__(self, graph: Graph, loaded_at: float) -> None:
        base = graph.pipeline.base_dir
        logic = [*graph.logic.values(), *(query for checks in graph.check_logic.values() for query in checks.values())]
        modules = (base.joinpath(*name.split(".")) for names in graph.modules.values() for name in names)
        self._files = {graph.pipeline.path, *graph.pipeline.files, *(each.path for each in logic)}
        self._folders = {file.parent for file in self._files} | {each for m in modules for each in (m, m.parent)}
        self._macros = base / "macros"
        self._latest = self._stamps()
        self._looked_at = time.monotonic()
        # A file that was written while the graph was being loaded may not be in it.
        self._loaded = {file: stamp for file, stamp in self._latest.items() if not loaded_at <= stamp <= time.time()}

    def have_ended(self) -> bool:
        """Says True once for each series of edits, such as a `git pull`, when the files have rested for a second."""
        if time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return False
        before, self._latest, self._looked_at = self._latest, self._stamps(), time.monotonic()
        if self._latest != before or self._latest == self._loaded:
            return False
        self._loaded = self._latest
        return True

    def _stamps(self) -> dict[Path, float]:
        files, stamps = set(self._files), {}
        with suppress(OSError):
            files.update(self._macros.rglob("[!.]*"))
        for folder in self._folders:
            with suppress(OSError):
                files.update(file for file in folder.iterdir() if file.suffix in _ENDINGS)
        for file in files:
            with suppress(OSError):
                stamps[file] = max((status := file.stat()).st_mtime, status.st_ctime)
        return stamps
