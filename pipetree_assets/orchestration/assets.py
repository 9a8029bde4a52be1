"""One executable asset per table, and per view with checks."""

from collections.abc import Iterable, Iterator
from typing import Any

import dagster as dg

from pipetree_assets.orchestration import dagster_private as private
from pipetree_assets.orchestration.project import IO_MANAGER, RUN, Project
from pipetree_assets.orchestration.specs import Specs, TableAsset
from pipetree_assets.orchestration.step import TableStep
from pipetree_assets.orchestration.view_step import ViewStep


def build_assets(
    project: Project, tables: Iterable[str], views: Iterable[str] = ()
) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    """Returns the tables' assets in order, then those of their sources and of the `views`, which have no step."""
    specs, chosen = Specs(project), list(tables)
    return [*(_asset(project, specs.table(fqn)) for fqn in chosen), *specs.sources(chosen), *map(specs.spec, views)]


def _asset(project: Project, asset: TableAsset) -> dg.AssetsDefinition:
    fqn, spec = asset.table.fqn, asset.spec
    name = project.op_names[fqn]
    inputs = {f"input_{place}": dep.asset_key for place, dep in enumerate(spec.deps)}
    checks_by_output = {private.output_name(check): check for check in asset.checks.values()}
    stored = dg.Out(io_manager_key=IO_MANAGER, metadata=spec.metadata, code_version=spec.code_version)
    outputs = {"result": dg.Out(dg.Nothing) if asset.table.is_view else stored}
    outputs |= {output: dg.Out(dg.Nothing) for output in checks_by_output}

    def build(context: dg.OpExecutionContext) -> Iterator[Any]:
        step = ViewStep if asset.table.is_view else TableStep
        yield from step(context, getattr(context.resources, RUN), fqn, asset).events()

    def op(op_name: str, ins: Iterable[str]) -> dg.OpDefinition:
        waits_for = {input_name: dg.In(dg.Nothing) for input_name in ins}
        return dg.op(name=op_name, ins=waits_for, out=outputs, required_resource_keys={RUN})(build)

    tables = project.graph.pipeline.tables
    node: dg.OpDefinition | dg.GraphDefinition
    if any(tables[parent].partition_by for parent in project.graph.reads[fqn]):
        node = _behind_gate(name, op(f"{name}__write", ["ready"]), list(inputs))
    else:
        node = op(name, inputs)
    return dg.AssetsDefinition(
        specs=[spec],
        node_def=node,
        keys_by_input_name=inputs,
        keys_by_output_name={"result": spec.key},
        check_specs_by_output_name=checks_by_output,
        backfill_policy=dg.BackfillPolicy.single_run() if spec.partitions_def else None,
    )


def _behind_gate(name: str, write: dg.OpDefinition, inputs: list[str]) -> dg.GraphDefinition:
    """In a run without a partition key, Dagster fails a writing op whose own inputs are partitioned."""
    gate = dg.op(name=f"{name}__wait", ins=dict.fromkeys(inputs, dg.In(dg.Nothing)), out=dg.Out(dg.Nothing))(
        lambda: None
    )
    return dg.GraphDefinition(
        name,
        node_defs=[gate, write],
        dependencies={write.name: {"ready": dg.DependencyDefinition(gate.name)}},
        input_mappings=[
            dg.InputMapping(
                graph_input_name=input_name,
                mapped_node_name=gate.name,
                mapped_node_input_name=input_name,
                dagster_type=gate.input_dict[input_name].dagster_type,
            )
            for input_name in inputs
        ],
        output_mappings=[dg.OutputMapping(output, write.name, output) for output in write.outs],
    )
