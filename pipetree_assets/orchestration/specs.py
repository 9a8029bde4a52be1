"""Turns declarations into asset specs. Nothing here opens a table or starts an engine."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import dagster as dg

from pipetree_assets.config.checks import Check
from pipetree_assets.config.model import Source, Table
from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.load_input import TABLE_NAME
from pipetree_assets.orchestration.markdown import as_markdown, code_block
from pipetree_assets.orchestration.project import IO_MANAGER, Project, dagster_names
from pipetree_assets.results import FRESHNESS, SCHEMA_POLICY, SNAPSHOT_GUARD


@dataclass(frozen=True)
class TableAsset:
    table: Table
    spec: dg.AssetSpec
    checks: dict[str, dg.AssetCheckSpec]
    # The asset key of any table of the pipeline, after the user's hook.
    key_of: Callable[[str], dg.AssetKey]


class Specs:
    def __init__(self, project: Project) -> None:
        self._project, self._graph = project, project.graph
        pipeline = project.graph.pipeline
        # Dagster's UI can launch partitioned assets together only if they share one definition.
        self._days = dg.DailyPartitionsDefinition(
            start_date=pipeline.defaults.partition_start.isoformat(), end_offset=1
        )
        self._groups = dagster_names((table.layer, table.layer) for table in pipeline.declared.values())
        sources = [table.source for table in pipeline.declared.values() if table.source]
        self._systems = dagster_names((name, name) for name in pipeline.systems)
        self._objects = {
            system: dagster_names((s.object, s.object[:80]) for s in sources if s.system == system)
            for system in {source.system for source in sources}
        }
        self._adjusted: dict[dg.AssetKey, dg.AssetSpec] = {}
        self._sources = {self._source_key(source): source for source in sources}

    def key_of(self, fqn: str) -> dg.AssetKey:
        return self._final_key(_table_key(self._graph.pipeline.declared[fqn]))

    def spec(self, fqn: str) -> dg.AssetSpec:
        spec = self._adjust(_table_key(self._graph.pipeline.declared[fqn]))
        if self._project.adjust_spec:
            # The hook may rename assets, and their children must follow.
            spec = spec.replace_attributes(
                deps=[
                    dg.AssetDep(
                        self._final_key(dep.asset_key), partition_mapping=dep.partition_mapping, metadata=dep.metadata
                    )
                    for dep in spec.deps
                ]
            )
        return spec

    def table(self, fqn: str) -> TableAsset:
        table, spec = self._graph.pipeline.declared[fqn], self.spec(fqn)
        policy = f"Drift in the batch's columns is within schema_policy {table.schema_policy}."
        descriptions = {} if table.is_view else {SCHEMA_POLICY: policy}
        if table.is_guarded:
            limit = table.merge.snapshot_max_missing_ratio
            descriptions[SNAPSHOT_GUARD] = f"At most {limit:.0%} of the active keys are missing from the snapshot."
        own = [*table.checks, *table.table_checks]
        descriptions |= {check.name: _describe(check) for check in own}
        lenient = {check.name for check in own if check.on_fail != "fail"}
        if table.freshness:
            descriptions[FRESHNESS] = _listed(table.freshness.model_dump(exclude_none=True))
            lenient.add(FRESHNESS)
        checks = {
            name: dg.AssetCheckSpec(name, asset=spec.key, description=as_markdown(text), blocking=name not in lenient)
            for name, text in descriptions.items()
        }
        return TableAsset(table, spec if table.is_view else spec.with_io_manager_key(IO_MANAGER), checks, self.key_of)

    def sources(self, tables: Iterable[str]) -> list[dg.AssetSpec]:
        read = (self._graph.pipeline.declared[fqn].source for fqn in tables)
        return [self._adjust(key) for key in dict.fromkeys(self._source_key(source) for source in read if source)]

    def _final_key(self, key: dg.AssetKey) -> dg.AssetKey:
        is_ours = key in self._sources or ".".join(key.path) in self._graph.pipeline.declared
        return self._adjust(key).key if is_ours and self._project.adjust_spec else key

    def _adjust(self, key: dg.AssetKey) -> dg.AssetSpec:
        if key not in self._adjusted:
            source = self._sources.get(key)
            tables = self._graph.pipeline.declared
            with private.without_beta_warnings():
                spec = self._source_spec(source) if source else self._table_spec(tables[".".join(key.path)])
            self._adjusted[key] = self._project.adjust_spec(spec) if self._project.adjust_spec else spec
        return self._adjusted[key]

    def _table_spec(self, table: Table) -> dg.AssetSpec:
        pipeline, logic = self._graph.pipeline, self._graph.logic.get(table.fqn)
        # A view without checks has no step to wait for, so a table depends on the steps behind it too.
        parents = sorted({*self._graph.declared_parents[table.fqn], *self._graph.waits_for.get(table.fqn, [])})
        deps, file = [_table_key(pipeline.declared[parent]) for parent in parents], str(table.place.path)
        places = [dg.LocalFileCodeReference(file_path=file, line_number=table.place.line, label="declaration")]
        if logic:
            places.insert(0, dg.LocalFileCodeReference(file_path=str(logic.path), line_number=1, label="logic"))
        kind = pipeline.systems[table.source.system].type if table.source else self._graph.logic[table.fqn].language
        return dg.AssetSpec(
            _table_key(table),
            deps=deps + ([self._source_key(table.source)] if table.source else []),
            description=table.description,
            group_name=self._groups[table.layer],
            owners=table.owners,
            tags=dict.fromkeys(table.tags, ""),
            kinds={kind, "view" if table.is_view else "deltalake"},
            code_version=None if table.is_view else self._graph.code_version(table.fqn),
            partitions_def=self._days if table.partition_by else None,
            metadata={
                TABLE_NAME: table.fqn,
                "strategy": table.strategy.value,
                **({"business_key": ", ".join(table.business_key)} if table.business_key else {}),
                **({"sql": dg.MetadataValue.md(code_block(logic.text))} if logic and logic.language == "sql" else {}),
                "dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[*places]),
            },
        )

    def _source_key(self, source: Source) -> dg.AssetKey:
        return dg.AssetKey(["sources", self._systems[source.system], self._objects[source.system][source.object]])

    def _source_spec(self, source: Source) -> dg.AssetSpec:
        kind = self._graph.pipeline.systems[source.system].type
        metadata = {"system": source.system, "object": source.object}
        return dg.AssetSpec(self._source_key(source), group_name="sources", kinds={kind}, metadata=metadata)


def _table_key(table: Table) -> dg.AssetKey:
    return dg.AssetKey([table.table_schema, table.name])


def _describe(check: Check) -> str:
    rule = check.model_dump(exclude={"name", "on_fail"}, exclude_defaults=True)
    return _listed(({"sql": check.sql.name} if check.sql else rule) | {"on_fail": check.on_fail})


def _listed(keys: dict[str, object]) -> str:
    return "; ".join(f"{name}: {value}" for name, value in keys.items())
