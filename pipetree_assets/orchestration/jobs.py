"""The jobs: all tables, those of each tag, and maintenance."""

from collections.abc import Mapping

import dagster as dg
from pydantic import Field

from pipetree_assets.graph.selection import select_steps
from pipetree_assets.orchestration.project import IO_MANAGER, RUN_TAGS, SELECTION, Project, dagster_names
from pipetree_assets.pipeline.run import Run
from pipetree_assets.table import clock


class MaintainConfig(dg.Config):
    retain_days: float = Field(default=7, ge=0, description="Keep the files of versions that are this recent.")


def job_names(project: Project) -> dict[str, str]:
    """Returns the name of each tag's job."""
    return dagster_names((tag, f"tag_{tag}") for tag in project.tagged)


def build_jobs(project: Project, keys: Mapping[str, dg.AssetKey]) -> list[dg.JobDefinition]:
    """`keys` has each table's asset key, and that of each view with checks."""

    def steps_of(tag: str) -> list[str]:
        tables, views = select_steps(project.graph, tags=[tag])
        return [*tables, *views]

    jobs = [
        dg.define_asset_job(
            "all_tables", list(keys.values()), description="Builds every table.", tags={SELECTION: "all tables"}
        ),
        *(
            dg.define_asset_job(
                name,
                [keys[fqn] for fqn in steps_of(tag)],
                description=f"Builds the tables tagged `{tag}`.",
                tags={RUN_TAGS: tag, SELECTION: f"--tag {tag}"},
            )
            for tag, name in job_names(project).items()
        ),
    ]
    return [*jobs, _maintain_job(project)]  # type: ignore[list-item]


def _maintain_job(project: Project) -> dg.JobDefinition:
    @dg.op(required_resource_keys={IO_MANAGER})
    def maintain_tables(context: dg.OpExecutionContext, config: MaintainConfig) -> None:
        from pipetree_assets.commands.log_slots import release_unused
        from pipetree_assets.commands.maintenance import maintain

        platform = getattr(context.resources, IO_MANAGER).platform
        outcomes = maintain(project.graph, platform, list(project.graph.pipeline.tables), config.retain_days)
        outcomes += release_unused(Run(project.graph, platform, project.secrets(platform), clock.now()))
        for outcome in outcomes:
            (context.log.error if outcome.error else context.log.info)(str(outcome))
        if failed := [outcome.fqn for outcome in outcomes if outcome.error]:
            raise dg.Failure(f"Not maintained: {', '.join(failed)}. The log has the causes.")

    @dg.job(name="maintain", description="Compacts small files, and removes those that no recent version needs.")
    def job() -> None:
        maintain_tables()

    return job
