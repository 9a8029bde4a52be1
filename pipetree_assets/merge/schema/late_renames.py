"""A rename that is declared after runs have stored the column under both names.

The run that added `town` filled it into the current version, (city=Rome, town=Graz), and opened none for the change.
Making one column of the two would leave Rome in no version.
"""

from pipetree_assets.config.model import Strategy
from pipetree_assets.engine.sql_text import quote
from pipetree_assets.errors import SchemaError
from pipetree_assets.merge.sql.compare import same
from pipetree_assets.merge.sql.frames import join, project
from pipetree_assets.merge.stored_rows import StoredRows
from pipetree_assets.merge.target import stored_schema
from pipetree_assets.table.conversion import NESTED, convert


def require_no_value_lost(stored: StoredRows) -> None:
    target, work, log = stored.target, stored.work, stored.target.stored.log
    if not target.renames or target.table.strategy is not Strategy.SCD2:
        return
    schema, ignored = stored_schema(target.stored), {name.lower() for name in target.table.merge.ignore_columns}
    key = [quote(name) for name in schema.names if name.lower() in target.stored.stored_state.identity["business_key"]]
    for former, name in target.renames.items():
        if name not in schema.names or name.lower() in ignored or target.table.declared(name).drop:
            continue
        kind, slots = target.schema[name].dataType, [f"k{place}" for place in range(len(key) + 1)]
        values = (convert(quote(column), schema[column].dataType, kind) for column in (former, name))
        old, new = (f"to_json(array({value}))" if isinstance(kind, NESTED) else value for value in values)
        rows = work.engine.read_delta(work.session, log.location, log.version)
        kept = f"if({quote(name)} is null, {old}, {new})"
        before = project(rows.where(f"{quote(former)} is not null"), *map("{} as b{}".format, [*key, old], slots))
        after = project(rows, *map("{} as {}".format, [*key, kept], slots))
        if lost := join(before, after, same(before.columns, slots), "left_anti").distinct().count():
            raise SchemaError(
                f"{lost} value(s) of `{former}` would be in no version: they changed in the run that added `{name}`, "
                f"which opened no version for that. Undo the runs since then with `pipetree rollback`, and run again. "
                f"Or remove renamed_from to keep both columns, or drop `{former}` to give up all its values."
            )
