"""PostgreSQL can't drop or retype a column that a view reads. Such a view is saved here, to be made again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

from pipetree_assets.errors import TargetError
from pipetree_assets.targets.database import TargetDatabase, literal, quote
from pipetree_assets.targets.postgres.session import PostgresError

_GRANTEE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
_GRANTABLE = "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END"
# What each plain view reads. One with a trigger or a further rule is left out, and so PostgreSQL refuses the change.
_READS = """
    SELECT v.oid::text, refobjid::text, attname::text
    FROM pg_depend JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
        JOIN pg_class v ON v.oid = ev_class AND v.oid <> refobjid
        LEFT JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE refclassid = 'pg_class'::regclass AND relkind = 'v' AND relpersistence <> 't'
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = v.oid)
        AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = v.oid AND rulename <> '_RETURN')"""


@dataclass(frozen=True)
class SavedView:
    # These four are SQL.
    name: str
    query: str
    options: str | None
    owner: str
    # The statements that give it its grants and comments again, each with the column that it is about, if any.
    restoring: list[tuple[str | None, str]]

    def lock(self, database: TargetDatabase) -> None:
        """`LOCK` would take all the tables that it reads too. Its owner stays the same."""
        self._execute(database, f"ALTER VIEW {self.name} OWNER TO {self.owner}")

    def drop(self, database: TargetDatabase) -> None:
        self._execute(database, f"DROP VIEW {self.name}")

    def create(self, database: TargetDatabase, query: str) -> None:
        options, view = f"WITH ({self.options})" if self.options else "", f"{literal(self.name)}::regclass"
        self._execute(database, f"CREATE VIEW {self.name} {options} AS {query}")
        # Default privileges may have let in someone who had no access before.
        granted = (
            f"SELECT DISTINCT {_GRANTEE} FROM pg_class, aclexplode(relacl) WHERE oid = {view} AND grantee <> relowner"
        )
        for (role,) in database.fetch(granted):
            self._execute(database, f"REVOKE ALL ON {self.name} FROM {role}")
        self._execute(database, f"ALTER VIEW {self.name} OWNER TO {self.owner}")
        columns = column_names(database, self.name)
        for column, statement in self.restoring:
            if column is None or column in columns:
                self._execute(database, statement)

    def _execute(self, database: TargetDatabase, sql: str) -> None:
        try:
            database.execute(sql)
        except PostgresError as error:
            if error.state == "42501":
                advice = f"Make our user a member of the role {self.owner}, or drop the view."
            elif error.state[:2] in ("42", "22", "2B"):
                advice = "Change or drop that view."
            else:
                raise
            raise TargetError(
                f"A column goes or changes its type, and the view {self.name} can't be made again: {error}. {advice}"
            ) from None


def column_names(database: TargetDatabase, view: str) -> list[str]:
    sql = f"SELECT attname::text FROM pg_attribute WHERE attrelid = {literal(view)}::regclass ORDER BY attnum"
    return [name for (name,) in database.fetch(sql)]


def views_on(
    database: TargetDatabase, columns: Mapping[str, Collection[str]], views: Collection[str]
) -> list[SavedView]:
    """Gives these views, those that read these columns of these tables, and all that read any of them.

    A view comes after those that it reads. The names of tables and views are SQL.
    """

    def oid(name: str) -> str:
        return database.fetch(f"SELECT {literal(name)}::regclass::oid::text")[0][0]

    reads, read_columns = database.fetch(_READS), {oid(table): names for table, names in columns.items()}
    found = {*map(oid, views), *(view for view, table, column in reads if column in read_columns.get(table, ()))}
    while above := {view for view, table, _ in reads if table in found} - found:
        found |= above
    order = TopologicalSorter({view: {t for v, t, _ in reads if v == view and t in found} for view in sorted(found)})
    return [_saved(database, view) for view in order.static_order()]


def _saved(database: TargetDatabase, oid: str) -> SavedView:
    ((schema, name, query, options, owner),) = database.fetch(f"""
        SELECT nspname::text, relname::text, pg_get_viewdef(c.oid), array_to_string(reloptions, ', '),
            relowner::regrole::text
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = {oid}""")
    view = f"{quote(schema)}.{quote(name)}"
    restoring = database.fetch(f"""
        SELECT NULL::text, format('GRANT %s ON %s TO %s', privilege_type, oid::regclass, {_GRANTEE}) || {_GRANTABLE}
        FROM pg_class, aclexplode(relacl) WHERE oid = {oid} AND grantee <> relowner
        UNION ALL SELECT attname::text,
            format('GRANT %s (%I) ON %s TO %s', privilege_type, attname, attrelid::regclass, {_GRANTEE}) || {_GRANTABLE}
        FROM pg_attribute, aclexplode(attacl) WHERE attrelid = {oid}
        UNION ALL SELECT attname::text, CASE objsubid
            WHEN 0 THEN format('COMMENT ON VIEW %s IS %L', objoid::regclass, description)
            ELSE format('COMMENT ON COLUMN %s.%I IS %L', objoid::regclass, attname, description) END
        FROM pg_description LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
        WHERE classoid = 'pg_class'::regclass AND objoid = {oid}""")
    return SavedView(view, query, options, owner, restoring)
