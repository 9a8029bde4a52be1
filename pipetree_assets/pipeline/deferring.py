"""`--defer` and `--changed`: what a run takes from production, and which tables differ from it."""

from dataclasses import replace

from pipetree_assets.errors import UsageError
from pipetree_assets.graph.selection import select_steps
from pipetree_assets.logic.platform import Platform
from pipetree_assets.pipeline.request import RunRequest
from pipetree_assets.storage import LocalLocation, Location
from pipetree_assets.table.run_log import last_declarations
from pipetree_assets.table.upkeep.moving import unclaimed
from pipetree_assets.table.warehouse import Warehouse


def with_production(request: RunRequest, platform: Platform) -> RunRequest:
    """Settles the parts of the request that depend on what is stored."""
    graph, selected, views, abandoned = request.graph, request.selected, request.views, []
    production = Warehouse(platform.locate(request.defer)) if request.defer else platform.warehouse
    if request.defer and _overlap(production.root, platform.warehouse.root):
        raise UsageError(f"--defer never writes to {production.root}. Name a place apart from it with --warehouse.")
    if request.defer and not (production.root / "_meta/state").children()[0]:
        raise UsageError(f"--defer: {production.root} is no warehouse, or holds no table.")
    if request.changed:
        built = last_declarations(production)
        changed = [fqn for fqn in graph.pipeline.runnable if built.get(fqn) != graph.declaration(fqn)]
        selected, views = select_steps(graph, **request.selection, changed=changed)
        abandoned = unclaimed(production, graph.pipeline.tables.values())
    read = {parent for fqn in [*selected, *views] for parent in graph.reads[fqn]}
    inputs = read - {*selected} if request.defer else set()
    own = {fqn: platform.warehouse.open(graph.pipeline.tables[fqn], starting_over=True) for fqn in inputs}
    deferred = [fqn for fqn, stored in own.items() if not stored.state.is_built]
    return replace(request, selected=selected, views=views, deferred=frozenset(deferred), abandoned=abandoned)


def _overlap(one: Location, other: Location) -> bool:
    """`az://lake/x` and `abfss://lake@account.../x` may be one place, so only two named accounts tell them apart."""
    accounts, paths = set(), []
    for location in (one, other):
        if isinstance(location, LocalLocation):
            paths.append(("", *location.path.resolve().parts))
            continue
        scheme, _, rest = location.url.partition("://")
        authority, *folders = filter(None, rest.split("/"))
        container, _, host = authority.lower().partition("@")
        accounts |= {host.partition(".")[0]} - {""}
        paths.append(("s3" if scheme == "s3" else "azure", container, *folders))
    return len(accounts) < 2 and all(ours == theirs for ours, theirs in zip(*paths, strict=False))
