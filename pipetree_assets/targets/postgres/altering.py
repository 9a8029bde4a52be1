"""Renames, alters and drops copies in place, so that the grants and views on them stay.

These statements lock readers out until the commit. A reader that holds one table and waits for another of ours would
deadlock with us, and PostgreSQL might end the reader. So we give way: each lock is waited for only briefly, and if it
does not come, all are let go and asked for again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pipetree_assets.errors import TargetError
from pipetree_assets.table.state.model import new_token
from pipetree_assets.targets.database import TargetDatabase, literal, quote
from pipetree_assets.targets.layout import CopyLayout, Reshape
from pipetree_assets.targets.postgres.session import PostgresError
from pipetree_assets.targets.postgres.views import column_names, views_on

KEY_PREFIX = "pipetree_key_"
# PostgreSQL looks for a deadlock when a reader has waited a second.
_LOCK_TIMEOUT, _PAUSE_SECONDS, _TRIES = "200ms", 0.3, 120
_GIVING_WAY = ("55P03", "40P01")
_HAS_DEPENDENTS = "2BP01"


def our_keys(database: TargetDatabase, fqn: str) -> list[tuple[str, bool]]:
    """Gives the name of each index that we have made on the table, and whether it is a constraint's."""
    return database.fetch(f"""
        SELECT relname::text, indisunique FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        WHERE indrelid = {literal(database.qualified(fqn))}::regclass AND starts_with(relname, '{KEY_PREFIX}')""")


@dataclass(frozen=True)
class Altering:
    database: TargetDatabase
    pause: Callable[[float], None]

    def carry_out(self, removed: Sequence[CopyLayout], reshapes: Sequence[Reshape]) -> set[str]:
        """Gives the copies that can't be dropped, since something depends on them."""
        database, layouts = self.database, [*removed, *(reshape.before for reshape in reshapes)]
        tables = ", ".join(database.qualified(layout.fqn) for layout in layouts)
        # Readers can go on beside these two. The lock ends an autovacuum, which gives way only to a long wait.
        database.execute(f"LOCK TABLE {tables} IN SHARE UPDATE EXCLUSIVE MODE")
        for reshape in (reshape for reshape in reshapes if not reshape.after.has_values_of(reshape.before)):
            database.empty(reshape.before.fqn)
        ((usual_timeout,),) = database.fetch("SELECT current_setting('lock_timeout')")
        database.execute(f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}'; SAVEPOINT altering")
        locks = self._locks(layouts, reshapes)
        for _ in range(_TRIES):
            try:
                _take_all(locks)
                kept = {layout.fqn for layout in removed if not self._drop(layout)}
                self._alter(reshapes)
            except PostgresError as error:
                if error.state not in _GIVING_WAY:
                    raise
                database.execute("ROLLBACK TO altering")
                self.pause(_PAUSE_SECONDS)
            else:
                database.execute(f"RELEASE altering; SET LOCAL lock_timeout = {literal(usual_timeout)}")
                return kept
        raise TargetError(
            f"{', '.join(layout.fqn for layout in layouts)} must be altered, but readers have not let go for a "
            "minute. End the long query or open transaction, which pg_stat_activity shows."
        )

    def _drop(self, layout: CopyLayout) -> bool:
        database = self.database
        view = f"DROP VIEW {database.qualified(layout.current_view)};" if layout.live_rows else ""
        try:
            database.execute(f"SAVEPOINT dropping; {view} DROP TABLE {database.qualified(layout.fqn)}")
        except PostgresError as error:
            if error.state != _HAS_DEPENDENTS:
                raise
            database.execute("ROLLBACK TO dropping")
            return False
        return True

    def _locks(self, layouts: Sequence[CopyLayout], reshapes: Sequence[Reshape]) -> list[Callable[[], None]]:
        """They are in the order of a query, which locks a view before what it reads."""
        database = self.database
        columns = {database.qualified(each.before.fqn): _unsettled(each) for each in reshapes}
        ours = [database.qualified(each.before.current_view) for each in reshapes if _loses_view(each)]
        names = (layout.current_view if layout.live_rows else layout.fqn for layout in layouts)
        return [
            *(partial(view.lock, database) for view in reversed(views_on(database, columns, ours))),
            *(partial(database.execute, f"LOCK TABLE {database.qualified(name)}") for name in names),
        ]

    def _alter(self, reshapes: Sequence[Reshape]) -> None:
        """Views follow a rename by themselves, and mind no new column. Those in the way of more are made again."""
        database = self.database
        going = {reshape.after.fqn: self._rename(reshape) for reshape in reshapes}
        columns = {database.qualified(each.after.fqn): [*going[each.after.fqn], *_retyped(each)] for each in reshapes}
        # The new query of each of our own views, or None if it is to go.
        ours = {
            database.qualified(after.current_view): database.current_query(after) if after.live_rows else None
            for after in (reshape.after for reshape in reshapes if _loses_view(reshape))
        }
        views = views_on(database, columns, ours)
        for view in reversed(views):
            view.drop(database)
        for reshape in reshapes:
            self._alter_columns(reshape, going[reshape.after.fqn])
            if reshape.before.live_rows and not _loses_view(reshape):
                self._extend_view(reshape.after)
        for view in views:
            if query := ours.get(view.name, view.query):
                view.create(database, query)

    def _extend_view(self, layout: CopyLayout) -> None:
        """A view can be replaced in place if its new columns come last."""
        database, view = self.database, self.database.qualified(layout.current_view)
        held = column_names(database, view)
        columns = sorted(layout.columns, key=lambda c: held.index(c.name) if c.name in held else len(held))
        query = database.current_query(replace(layout, columns=tuple(columns)))
        database.execute(f"CREATE OR REPLACE VIEW {view} AS {query}")

    def _rename(self, reshape: Reshape) -> list[str]:
        """Gives the names by now of the columns that are to go."""
        database, before, after = self.database, reshape.before, reshape.after
        relations = [(before.fqn, after.fqn), *[(before.current_view, after.current_view)] * bool(before.live_rows)]
        new_names = {column.id: column.name for column in after.columns}
        taken = set(new_names.values())
        # A column that goes may have to make way for another of its name.
        wanted = {
            c.name: new_names.get(c.id) or (f"dropped_{new_token()}" if c.name in taken else c.name)
            for c in before.columns
        }
        # Two columns may swap their names, so each goes through one of its own.
        passing = {old: f"renamed_{new_token()}" for old, new in wanted.items() if old != new}
        for old, new in relations:
            self._move(old, new)
            for source, goal in [*passing.items(), *((name, wanted[old]) for old, name in passing.items())]:
                database.execute(f"ALTER TABLE {database.qualified(new)} RENAME {quote(source)} TO {quote(goal)}")
        return [wanted[column.name] for column in before.columns if column.id not in new_names]

    def _move(self, old: str, new: str) -> None:
        """It goes through a name of its own, as either schema may have something of the other name."""
        (old_schema, _), (schema, name), passing = old.split("."), new.split("."), f"moved_{new_token()}"
        if old != new:
            self.database.execute(f"""
                ALTER TABLE {self.database.qualified(old)} RENAME TO {passing};
                ALTER TABLE {quote(old_schema)}.{passing} SET SCHEMA {quote(schema)};
                ALTER TABLE {quote(schema)}.{passing} RENAME TO {quote(name)}""")

    def _alter_columns(self, reshape: Reshape, going: list[str]) -> None:
        database, before, after = self.database, reshape.before, reshape.after
        table, known = database.qualified(after.fqn), {column.id for column in before.columns}
        actions = []
        if not after.has_key_of(before):
            for name, is_constraint in our_keys(database, after.fqn):
                index = f"{quote(after.fqn.partition('.')[0])}.{name}"
                database.execute(
                    f"ALTER TABLE {table} DROP CONSTRAINT {name}" if is_constraint else f"DROP INDEX {index}"
                )
            was_key = {column.id for column in before.key_columns if before.key_kind == "PRIMARY KEY"}
            actions += [f"ALTER {quote(column.name)} DROP NOT NULL" for column in after.columns if column.id in was_key]
        actions += [f"DROP {quote(name)}" for name in going]
        actions += [f"ALTER {quote(name)} TYPE {kind} USING NULL" for name, kind in _retyped(reshape).items()]
        actions += [f"ADD {quote(column.name)} {column.type}" for column in after.columns if column.id not in known]
        if actions:
            database.execute(f"ALTER TABLE {table} {', '.join(actions)}")


def _take_all(locks: list[Callable[[], None]]) -> None:
    """A lock that does not come is moved to the front, where the next try waits for it while it holds no other."""
    for place, take in enumerate(locks):
        try:
            take()
        except PostgresError:
            locks.insert(0, locks.pop(place))
            raise


def _unsettled(reshape: Reshape) -> list[str]:
    """Gives the former names of the columns that go or get another type."""
    later = {column.id: column.type for column in reshape.after.columns}
    return [column.name for column in reshape.before.columns if later.get(column.id) != column.type]


def _loses_view(reshape: Reshape) -> bool:
    """Says whether the view of the live rows has to be dropped."""
    return bool(reshape.before.live_rows and (_unsettled(reshape) or not reshape.after.live_rows))


def _retyped(reshape: Reshape) -> dict[str, str]:
    """Gives the new type of each column that has one, by its new name."""
    earlier = {column.id: column.type for column in reshape.before.columns}
    return {c.name: c.type for c in reshape.after.columns if earlier.get(c.id, c.type) != c.type}
