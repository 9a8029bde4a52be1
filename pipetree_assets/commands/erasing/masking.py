"""The rules of `erase --mask`: when it must stop, and which columns later batches lose."""

import re
from collections.abc import Iterator, Mapping

from pipetree_assets.commands.erasing.following import Trail
from pipetree_assets.errors import UsageError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.table.erasing.key_columns import unmaskable_columns


def require_maskable(trails: Mapping[str, Trail]) -> None:
    """`trails` are those of the tables that the command would change."""
    if problems := [f"{fqn}: {text}" for fqn, trail in trails.items() for text in _obstacles(trail, trails)]:
        raise UsageError(f"Nothing was masked. {' '.join(problems)}")
    if not any(trail.found.search.mask for trail in trails.values()):
        raise UsageError(
            "No table with these keys has a `pii` column, so there is nothing to mask. Mark the personal data, as in "
            "`columns: {email: {pii: true}}`."
        )


def lasting_mask(graph: Graph, trail: Trail, trails: Mapping[str, Trail]) -> frozenset[str]:
    """A column that inherits its mark is left to the logic if that reads masked parents only."""
    table, tables = trail.table, graph.pipeline.tables
    is_masked_above = all(fqn in trails or not tables[fqn].is_pii(None) for fqn in graph.parents.get(table.fqn, ()))
    # A view's own mark masks nothing in the tables behind it.
    is_masked_above &= not (table.logic and graph.views_that_mark_pii(table.fqn))
    inherited = table.derived_pii if is_masked_above and table.logic else ()
    return frozenset(trail.search.ids_of(table.pii_columns)).difference(trail.search.ids_of(inherited))


def warnings(trail: Trail) -> Iterator[str]:
    table, mask = trail.table, trail.found.search.mask or frozenset()
    kept = {trail.name_of(each) for ids in trail.found.matched for each in ids if each not in mask}
    if kept:
        yield f"the key STAYS in {', '.join(f'`{name}`' for name in sorted(kept))}, which is not marked `pii`"
    for check in [*table.checks, *table.table_checks]:
        # A table's own `expect` is evaluated before the batch is masked.
        words = [*(check.unique or ()), *re.findall(r"\w+", (table.logic and check.expect) or "")]
        if any(word.lower() in table.pii_columns for word in words):
            yield f"check {check.name} will see NULL in the masked rows, and may fail on that"


def _obstacles(trail: Trail, trails: Mapping[str, Trail]) -> Iterator[str]:
    table, main, found = trail.table, trail.search.main, trail.found
    has_rows = bool(found.matched or found.holds_any)
    needed = unmaskable_columns(table) | {c.name: "NOT NULL" for c in main.columns if not c.stored[0]["nullable"]}
    for name, option in needed.items():
        if name.lower() in table.pii_columns and (has_rows or main.erasures.unknown(trail.given, None)):
            yield (
                f"`{name}` is `pii`, and can't be blank because of {option}. First erase the rows there, with "
                f"--select {table.fqn} and without --mask; or keep the value, with `{name}: {{pii: false}}`."
            )
    unsure = [name for name in main.columns.names if table.is_pii(name) and name.lower() not in table.pii_columns]
    if has_rows and unsure:
        yield (
            f"its column lineage is not known, so {', '.join(f'`{name}`' for name in unsure)} may be personal data. "
            f"Say for each whether it is, as in `columns: {{{unsure[0]}: {{pii: false}}}}`."
        )
    for name in {trail.name_of(each) for ids in found.matched for each in ids}:
        is_undecided = not (table.is_pii(name) or table.declared(name).is_cleared)
        if is_undecided and any(other.table.declared(name).pii for other in trails.values()):
            yield (
                f"the key would stay in `{name}`, which is `pii` in other tables. Declare "
                f"`columns: {{{name}: {{pii: true}}}}`, or `pii: false` to keep it."
            )
