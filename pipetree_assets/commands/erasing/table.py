"""Says what an erasure would do to one table."""

import json
from collections.abc import Iterator

from pipetree_assets.commands.alteration import Alteration
from pipetree_assets.commands.erasing import masking
from pipetree_assets.commands.erasing.following import Trail
from pipetree_assets.commands.erasing.run_log import whole_words
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import Findings, row_figures
from pipetree_assets.table.erasing.hashes import Mask, joined
from pipetree_assets.table.erasing.rewrite import Rewrite


def erasure_of(run: Run, trail: Trail, lasting_mask: Mask) -> Alteration:
    found, mask = trail.found, trail.found.search.mask
    # The parents keep followed keys out. An old address may be somebody else's one day.
    keys = joined(trail.search.respelled(trail.given), found.business_keys)
    rewrite = Rewrite(found, {} if mask == frozenset() else keys, lasting_mask)
    rewrite.require_writable()
    plan = [
        *_changes(trail),
        *_in_kept_versions(trail),
        *_what_stays(trail, has_children=bool(run.graph.children.get(trail.table.fqn))),
    ]
    figures = row_figures(0, 0, found.main.rows) if mask is None else row_figures(0, found.main.rows, 0)
    return Alteration(
        trail.table,
        found.main.stored,
        plan,
        lambda: rewrite.apply(run.platform.warehouse, run.execution_id),
        Findings((f"erase: {plan[0]}",), figures=figures),
    )


def _changes(trail: Trail) -> Iterator[str]:
    found, mask = trail.found, trail.found.search.mask
    main, stored = found.main, found.main.stored
    counts = {
        "row(s)": main.rows,
        "remembered event(s)": sum(file.rows for file in main.events.values()),
        "quarantined row(s)": found.quarantine.rows,
    }
    files = len(main.files) + len(main.events) + len(found.quarantine.files)
    going = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    if mask == frozenset():
        yield f"{found.matches} row(s) STAY as they are, since the table has no `pii` column"
    elif going and mask:
        names = ", ".join(f"`{column.name}`" for column in stored.columns if column.id in mask)
        yield f"{going} lose their {names}, in {files} file(s)"
    elif going:
        yield f"{going} go, from {files} file(s)"
    elif found.holds_any:
        yield f"no row has {'anything to mask' if mask else 'the keys'}, but old files or statistics may, and go"
        yield "rows STAY that had such a value before it changed or its column was dropped; erase those by another key"
    elif mask:
        yield f"{'nothing is left to mask' if stored.exists else 'not built yet'}; later batches are masked"
    else:
        yield f"{'nothing has the keys' if stored.exists else 'not built yet'}; they are kept out from now on"
    if trail.other_columns:
        yield f"rows were found by {', '.join(f'`{name}`' for name in trail.other_columns)}"
    if sizes := main.deletion_vector_sizes + found.quarantine.deletion_vector_sizes:
        yield f"{len(sizes)} file(s) are written anew without their {sum(sizes)} row(s) that are marked as deleted"
    if found.related_rows:
        yield f"{found.related_rows} of the rows lack the value, and are other versions of the same business key"
    if main.holds_any and stored.exists:
        yield f"rollback and time travel will reach back to this erasure, version {stored.version + 1}, only"
    elif found.quarantine.holds_any:
        yield "no run that has quarantined rows so far can be rolled back afterwards"
    elif stored.exists:
        yield "rollback reaches as far as before"


def _in_kept_versions(trail: Trail) -> Iterator[str]:
    main = trail.found.main
    for holding in main.kept if main.holds_any else ():
        pins, saved = holding.kept.pins, holding.kept.saved
        if not pins and saved.state.data_version == main.stored.state.data_version:
            continue
        where = f"the pin(s) {', '.join(pins)}" if pins else f"version {saved.version}, which is published or held back"
        if holding.rows:
            yield f"{holding.rows} row(s) {'go from' if holding.search.mask is None else 'are masked in'} {where}"
        if holding.has_unjudged_files:
            yield f"files that lack the keys' columns STAY in {where}"


def _what_stays(trail: Trail, *, has_children: bool) -> Iterator[str]:
    found = trail.found
    if found.near_misses:
        yield (
            f"{found.near_misses} row(s) or event(s) STAY that differ from a key only in letter case, spaces, "
            "leading zeros or an accent's encoding; to erase them, give that spelling too"
        )
    for (column_id,), (own, shared) in trail.former_values.items():
        name = trail.name_of(column_id)
        if own:
            yield f"{len(own)} former value(s) of `{name}` STAY in tables that are not derived from this one"
        if shared and has_children:
            yield f"{shared} former value(s) of `{name}` are other rows' too, and are not followed into derived tables"
    yield from trail.doubts
    yield from masking.warnings(trail) if found.search.mask else ()
    paths = json.dumps(list(found.main.stored.state.source.get("files", ())), ensure_ascii=False)
    if whole_words(found.search.keys).search(paths) is not None:
        yield "the name of a source file has a key in it, and STAYS in the state, so that the file is not read again"
