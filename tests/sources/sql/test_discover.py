"""`pipetree discover`. Each output is included as it is, and run."""

import duckdb
import pytest
import sqlglot
import yaml
from sqlglot.dialects.tsql import TSQL

from tests.conftest import require
from tests.support import tsql
from tests.support.databases import DuckDb, LoggingPostgres
from tests.support.tds import SqlServer

ODD = "no: {{ x }} #1 'a' \"b\" \\ ü\n- tables:\u2028\x1b"
ODD_SQL = "'" + ODD.replace("'", "''") + "'"


def discover(project, system, *arguments, file="found/first.yaml"):
    """Gives the tables and the remarks. The pipeline has only the system, and then includes what was found."""
    if not project.config.exists():
        project.pipeline({"systems": {"db": system}})
    done = project.invoke("discover", "db", *arguments)
    assert done.exit_code == 0, done.output
    project.write(file, done.stdout_bytes)
    project.pipeline({"defaults": {"templates": True}, "systems": {"db": system}, "include": "found/*.yaml"})
    remarks = " ".join(line.strip()[2:] for line in done.stdout.splitlines() if line.strip().startswith("#"))
    return (yaml.safe_load(done.stdout) or {"db": {"tables": {}}})["db"]["tables"], remarks


def ways(tables):
    """Gives each table's key, and how it is read."""

    def way(table):
        source = table["source"]
        return source.get("capture") or source.get("incremental", {}).get("column") or table["strategy"]

    return {name: (table.get("business_key"), way(table)) for name, table in tables.items()}


def test_sqlite_keys_odd_names_and_then_only_what_is_new(project, sqlite):
    sqlite.execute("""
        create table "Order Lines" ("Line No" int, "Order" int, updated_at text, primary key ("Order", "Line No"));
        create table order_lines (a int unique, b int not null, c int not null, unique (b, c));
        create unique index some on order_lines (b) where c > 0;
        create table "no.{{ 1 }}" ("a b" int, a_b int);
        create table "null" (_updated_at int primary key);
        create view "2 x" as select 1 as n;
        create table gone (n); create view broken as select * from gone; drop table gone;
        insert into "Order Lines" values (1, 2, null); insert into "null" values (1);
    """)
    system = {"type": "sql", "url": sqlite.url}
    tables, remarks = discover(project, system)
    assert ways(tables) == {
        "order_lines_2": (["Order", "Line_No"], "scd2"),
        "order_lines": (["b", "c"], "scd2"),
        "no_1": (None, "replace"),
        "null": (["source_updated_at"], "scd2"),
        "t_2_x": (None, "replace"),
    }
    for remark in (
        "main.broken is left out",
        "unique index on b, c",
        "If every change sets `updated_at`",
        "keep their",
    ):
        assert remark in remarks
    project.build()
    assert project.rows("db.order_lines_2") == [{"Line_No": 1, "Order": 2, "updated_at": None}]

    assert discover(project, system, file="found/second.yaml")[0] == {}
    sqlite.execute('create table "no 1" (id integer primary key); create table mine (id)')
    own = {"source": {"system": "db", "object": "MINE"}, "strategy": "replace"}
    project.write("found/own.yaml", yaml.safe_dump({"lake": {"tables": {"own": own}}}))
    assert ways(discover(project, system, file="found/third.yaml")[0]) == {"db_no_1": (["id"], "scd2")}
    assert project.invoke("validate").exit_code == 0


def test_duckdb_schemas_and_comments(project):
    database = DuckDb(project.folder)
    database.execute(f"""
        create schema sales; create table t (id int primary key); create table sales.t (id int not null unique, v uuid);
        create view sales.v as select 1 as "a b"; comment on view sales.v is 'null';
        comment on table sales.t is {ODD_SQL}; comment on column sales.t.v is {ODD_SQL};
    """)
    system = {"type": "sql", "url": database.url}
    assert ways(discover(project, system, "--schema", "MAIN")[0]) == {"t": (["id"], "scd2")}
    tables, _ = discover(project, system, file="found/second.yaml")
    assert ways(tables) == {"sales_t": (["id"], "scd2"), "v": (None, "replace")}
    project.build()
    stored = project.delta("db.sales_t")
    assert stored.metadata().description == stored.schema().fields[1].metadata["comment"] == ODD
    assert project.delta("db.v").metadata().description == "null"
    assert "The schemas with tables are: main, sales" in project.invoke("discover", "db", "--schema", "x").stderr


@pytest.mark.long
def test_postgres_takes_the_log_where_a_run_can(project):
    require(LoggingPostgres.program, "This test needs PostgreSQL: see .ci/run")
    with LoggingPostgres.started() as server:
        server.execute("create table theirs (id int primary key); revoke pg_read_all_data from loader")
        server.execute("grant select on theirs to loader; create table secret (id int)")
        server.as_loader(f"""
            create table orders (id int primary key, grid int[][]); insert into orders values (1, '{{{{1}},{{2}}}}');
            comment on table orders is {ODD_SQL};
            create table days (day date, id int, primary key (id, day)) partition by range (day);
            create table days_1 partition of days default;
            create table coded (code text not null, "Code" int); create unique index on coded (code);
            create unique index on coded (lower(code));
            create table indexed (n int not null unique);
            create table computed (id int primary key, twice int generated always as (id * 2) stored);
            create table pages (id int primary key, title text, body text,
                words tsvector generated always as (to_tsvector('simple', title || body)) stored);
            alter table pages alter body set storage external; insert into pages values (1, 'a', repeat('x ', 9000));
            create table parent (id int primary key); create table heir () inherits (parent);
            create materialized view later as select 1 as n with no data;
        """)
        system = {"type": "sql", "url": server.url}
        tables, remarks = discover(project, system)
        assert server.execute("select count(*) from pg_replication_slots") == "0"
        assert ways(tables) == {
            "orders": (["id"], "log"),
            "days": (["id", "day"], "log"),
            "coded": (["code"], "scd2"),
            "indexed": (["n"], "scd2"),
            "computed": (["id"], "log"),
            "pages": (["id"], "log"),
            "theirs": (["id"], "scd2"),
            "parent": (None, "replace"),
            "heir": (None, "replace"),
        }
        for remark in ("secret is left out", "later is left out", "REPLICA IDENTITY USING INDEX", "may not publish"):
            assert remark in remarks
        project.build()
        assert project.rows("db.orders") == [{"id": 1, "grid": "{{1},{2}}"}]
        server.execute("update pages set title = 'b'")
        project.build(select="pages")
        assert project.rows("db.pages", "title") == [("a",), ("b",)] and "`words` is dropped" in remarks
        assert list(project.types("db.coded")) == ["code", "Code_2"]
        assert project.delta("db.orders").metadata().description == ODD
        assert discover(project, system, file="found/second.yaml")[0] == {}
        verified = project.invoke("verify", "--against", "db", "--select", "days,theirs,indexed")
        assert verified.stdout.endswith("3 same\n"), verified.output

        server.execute("alter role loader noreplication")
        server.as_loader("create table late (id int primary key)")
        tables, remarks = discover(project, system, file="found/third.yaml")
        assert ways(tables) == {"late": (["id"], "scd2")} and "ALTER ROLE loader REPLICATION" in remarks


@pytest.mark.long
def test_mysql_takes_a_timestamp_that_the_server_keeps(project, mariadb):
    kept = "not null default current_timestamp(6) on update current_timestamp(6)"
    mariadb.execute(f"""
        create table kept (id int primary key, at timestamp(6) {kept} comment 'it''s: 100%') comment 'a # b';
        create table local (code varchar(9) not null unique, at datetime(6) {kept}, place point);
        create view seen as select id from kept; create table idle like kept;
        grant show view on shop.* to loader@'127.0.0.1';
        insert into kept (id) values (1); insert into local (code, place) values ('a', point(1, 2));
    """)
    tables, _ = discover(project, {"type": "sql", "url": mariadb.url})
    assert ways(tables) == {
        "idle": (["id"], "at"),
        "kept": (["id"], "at"),
        "local": (["code"], "scd2"),
        "seen": (None, "replace"),
    }
    assert (tables["kept"]["description"], tables["kept"]["columns"]["at"]) == ("a # b", {"description": "it's: 100%"})
    project.build()
    project.build()
    assert project.rows("db.kept", "id") == project.rows("db.seen", "id") == [(1,)]


class WithCatalog(tsql.Database):
    """DuckDB answers the queries on SQL Server's catalog views, which have their documented columns here."""

    SYS = """
        create schema sys; create macro schema_name() as 'dbo';
        create table sys.schemas as from (values (1, 'dbo')) t(schema_id, name);
        create table sys.objects as from (values (1, 1, 'Orders', 'U', 0), (2, 1, 'notes', 'U', 0),
            (3, 1, 'secret', 'V', 0), (4, 1, 'spt', 'U', 1)) t(object_id, schema_id, name, type, is_ms_shipped);
        create table sys.columns as from (values (1, 1, 'id', 0, 56), (1, 2, 'rv', 0, 189), (2, 1, 'n', 0, 56),
            (2, 2, 'node', 1, 240), (3, 1, 'n', 0, 56), (4, 1, 'n', 0, 56)
            ) t(object_id, column_id, name, is_nullable, system_type_id);
        create table sys.extended_properties as from (values (1, 1, 0, 'MS_Description', 'All orders'),
            (1, 1, 1, 'MS_Description', 'Its number'), (1, 1, 0, 'owner', 'x')
            ) t(class, major_id, minor_id, name, value);
        create table sys.indexes as from (values (1, 1, 'pk', 1, 1, 0, 0), (2, 2, 'some', 0, 1, 1, 0)
            ) t(object_id, index_id, name, is_primary_key, is_unique, has_filter, is_disabled);
        create table sys.index_columns as from (values (1, 1, 1, 1), (1, 1, 2, 0), (2, 2, 1, 1)
            ) t(object_id, index_id, column_id, key_ordinal);
    """

    def query(self, text):
        if "EXISTS" in text:
            return tsql.Relation({"c0": "bigint"}, [[1]])
        if "sys.objects" not in text:
            return super().query(text)
        with duckdb.connect() as connection:
            sql = sqlglot.parse_one(text, TSQL).sql("duckdb")
            result = connection.execute(self.SYS).sql(sql)
            return tsql.Relation(dict.fromkeys(result.columns, "nvarchar(4000)"), result.fetchall())


def test_sql_server_takes_a_rowversion(project):
    with SqlServer() as server:
        server.database = WithCatalog()
        server.database.tables = {
            "[dbo].[Orders]": tsql.Relation({"id": "int", "rv": "timestamp"}, [(1, (5).to_bytes(8))]),
            "[dbo].[notes]": tsql.Relation({"n": "int", "node": "hierarchyid"}, [(1, b"\x58")]),
        }
        tables, remarks = discover(project, server.system())
        assert ways(tables) == {"orders": (["id"], "rv"), "notes": (None, "replace")}
        assert tables["orders"]["description"] == "All orders"
        assert tables["orders"]["columns"] == {"id": {"description": "Its number"}}
        assert "dbo.secret is left out" in remarks and "`node` comes as bytes" in remarks
        project.build()
    assert project.rows("db.orders", "id") == [(1,)]
