"""Reads what dbt has written into `target/`, and the variables of `dbt_project.yml`."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from pipetree_assets.commands.converting.sql.inference import Columns
from pipetree_assets.commands.converting.sql.types import DIALECTS, written_type
from pipetree_assets.config.column_names import folded
from pipetree_assets.errors import PipetreeError

# A model, seed, test, macro or the like, as the manifest describes it.
Node = dict[str, Any]
# Those of dbt 1.6 and later.
VERSIONS = ("v10", "v11", "v12")


@dataclass(frozen=True)
class Manifest:
    folder: Path
    settings: dict[str, Any]
    content: dict[str, Any]
    # The catalog's description of each table that dbt has found in its database.
    catalog: dict[str, Node]
    # The command that wrote the manifest also built the models.
    is_from_build: bool
    # The tests that failed in that command.
    failed: set[str]
    _variables: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def adapter(self) -> str:
        return self.content["metadata"]["adapter_type"]

    @property
    def name(self) -> str:
        return self.settings["name"]

    def section(self, name: str) -> dict[str, Any]:
        return self.content.get(name) or {}

    def nodes(self, *kinds: str) -> list[Node]:
        """Gives those that are enabled, in the order of their files."""
        found = [*self.section("nodes").values(), *self.section("sources").values()]
        found = [node for node in found if node["resource_type"] in kinds and node["config"].get("enabled", True)]
        return sorted(found, key=lambda node: (node["original_file_path"], node["unique_id"]))

    def stored_columns(self, node: Node) -> Columns:
        """Gives the columns that the catalog lists, if any."""
        columns = sorted(self.catalog.get(node["unique_id"], {}).get("columns", {}).values(), key=lambda c: c["index"])
        # BigQuery's catalog lists the fields of a struct too.
        return {folded(c["name"]): written_type(c["type"], self.adapter) for c in columns if "." not in c["name"]}

    def package_folder(self, node: Node) -> Path:
        if node["package_name"] == self.name:
            return self.folder
        installed = self._installed(node["package_name"])
        return installed if installed.is_dir() else self.folder / node.get("root_path", installed)

    def variables_of(self, package: str) -> dict[str, Any]:
        if package not in self._variables:
            folder = self.folder if package == self.name else self._installed(package)
            self._variables[package] = (_read_settings(folder).get("vars") or {}) if folder.is_dir() else {}
        return self._variables[package]

    def _installed(self, package: str) -> Path:
        return self.folder / self.settings.get("packages-install-path", "dbt_packages") / package

    def macros_behind(self, node: Node) -> list[Node]:
        """Gives the macros of the project and its packages that the node calls, directly or not."""
        macros, found, pending = self.section("macros"), {}, [node]
        while pending:
            for name in pending.pop()["depends_on"]["macros"]:
                if name not in found and name in macros and not self.is_built_in(macros[name]):
                    found[name] = macros[name]
                    pending.append(macros[name])
        return list(found.values())

    def is_built_in(self, macro: Node) -> bool:
        return macro["package_name"] in ("dbt", *(f"dbt_{adapter}" for adapter in DIALECTS))


def _read_settings(folder: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load((folder / "dbt_project.yml").read_bytes())
    except OSError:
        raise PipetreeError(f"{folder} is no dbt project: it has no dbt_project.yml that can be read.") from None
    except yaml.YAMLError as error:
        raise PipetreeError(f"{folder / 'dbt_project.yml'} is not YAML: {error}") from None
    if not isinstance(settings, dict) or "name" not in settings:
        raise PipetreeError(f"{folder / 'dbt_project.yml'} gives the project no `name`.")
    return settings


def read_manifest(folder: Path) -> Manifest:
    settings = _read_settings(folder)
    target = folder / settings.get("target-path", "target")
    again = f"Run `dbt compile` in {folder}, or `dbt docs generate`, which also finds the columns' types."
    if not (file := target / "manifest.json").is_file():
        raise PipetreeError(f"{file} does not exist. {again}")
    content = _read_json(file, again)
    _require_known(content.get("metadata") or {}, file)
    catalog = _read_json(target / "catalog.json", again) if (target / "catalog.json").is_file() else {}
    results = _read_json(target / "run_results.json", again) if (target / "run_results.json").is_file() else {}
    is_built = results.get("args", {}).get("which") in ("build", "run")
    failed = {result["unique_id"] for result in results.get("results", []) if result.get("status") == "fail"}
    stored = {**catalog.get("nodes", {}), **catalog.get("sources", {})}
    manifest = Manifest(folder, settings, content, stored, is_built, failed)
    _require_shape(manifest, file, again)
    compiled = {node["name"]: node.get("compiled_code") for node in manifest.nodes("model", "snapshot", "test")}
    if missing := [name for name, code in compiled.items() if code is None]:
        raise PipetreeError(
            f"{file} is not compiled: {len(missing)} of its models and tests have no SQL, such as {missing[0]}. "
            f"{again} Give it no selection."
        )
    if any(re.search(r"\(select \* from \S+ where false limit 0\)", code or "") for code in compiled.values()):
        raise PipetreeError(f"{file} was compiled with --empty, so its models read no rows. {again}")
    return manifest


def _require_shape(manifest: Manifest, file: Path, advice: str) -> None:
    for name, node in [*manifest.section("nodes").items(), *manifest.section("sources").items()]:
        keys = {"name", "resource_type", "unique_id", "package_name", "original_file_path", "config", "schema"}
        keys |= {"depends_on", "raw_code"} if name.startswith(("model.", "snapshot.", "test.")) else set()
        if missing := [key for key in keys if not isinstance(node, dict) or node.get(key) is None]:
            raise PipetreeError(f"{file} is not as dbt writes it: {name} has no `{min(missing)}`. {advice}")


def _read_json(file: Path, advice: str) -> dict[str, Any]:
    try:
        if isinstance(content := json.loads(file.read_bytes()), dict):
            return content
    except (OSError, ValueError) as error:
        raise PipetreeError(f"{file} can't be read: {error}. {advice}") from None
    raise PipetreeError(f"{file} is not a file that dbt wrote. {advice}")


def _require_known(metadata: dict[str, Any], file: Path) -> None:
    found = re.search(r"manifest/(v\d+)", str(metadata.get("dbt_schema_version")))
    if not found or found[1] not in VERSIONS:
        raise PipetreeError(
            f"{file} has the manifest version {found[1] if found else 'of no dbt'}, and only {VERSIONS[0]} to "
            f"{VERSIONS[-1]} are known. Compile the project with dbt 1.6 to 1.12."
        )
    if metadata.get("adapter_type") not in DIALECTS:
        raise PipetreeError(
            f"{file} was compiled for {metadata.get('adapter_type')}, whose SQL can't be translated. "
            f"Compile the project for one of {', '.join(DIALECTS)}."
        )


def parents_of(node: Node) -> list[str]:
    return list(dict.fromkeys(node.get("depends_on", {}).get("nodes", [])))


def label(node: Node) -> str:
    """Gives the name by which the report calls a node."""
    if node["resource_type"] == "source":
        return f"{node['source_name']}.{node['name']}"
    return f"{node['name']}.v{node['version']}" if node.get("version") else node["name"]
