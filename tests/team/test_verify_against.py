"""`verify --against`, on a DuckDB file with tables as dbt builds them."""

from tests.support.databases import DuckDb

DBT = """
create schema raw; create schema main_marts; create schema old;
create table raw.people as from (values (1, 'ann@x', 10), (2, 'bob@x', 20), (3, 'cy@x', 30)) t(id, email, n);
create view main."PEOPLE" as select id as "ID", n / 3 as third, [n] as ns from raw.people;
create table main_marts.totals as
    select sum(n) as n, 0.1::double + 0.2 as noisy, 1.0000000000049999::double as edge, date '2026-03-01' as day
    from raw.people;
create table old.totals as select 0 as n;
create table main_marts.stamped as select id, now() - interval 1 hour as built_at from raw.people;
create table main_marts.wrong as select id::text as id, upper(email) as email, 1 as extra from raw.people where id < 3;
create table main_marts.big as select 9007199254740993::hugeint as n;
create table main_marts.forgotten as select 1 as n;
create table main.twice as select 1 as n; create table old.twice as select 1 as n;
create table main.history as
    select id, n, 'x' as dbt_scd_id, now() as dbt_updated_at, now() as dbt_valid_from,
        date '9999-12-31' as dbt_valid_to, 'False' as dbt_is_deleted from raw.people
    union all select 1, 5, 'y', now(), now(), date '2020-01-01', 'False'
    union all select 8, 5, 'z', now(), now(), null, 'True';
"""
LIVE = "from raw.people where not _is_deleted"
MODELS = {
    "totals": f"select sum(n) as n, 0.3d as noisy, 1.0000000000050001d as edge, timestamp'2026-03-01' as day {LIVE}",
    "stamped": f"select id, current_timestamp() as built_at {LIVE}",
    "wrong": f"select id, email, n {LIVE}",
    "big": "select 9007199254740992 as n",
    "twice": "select 1 as n",
    "new": "select 1 as n",
}


def build(project):
    database = DuckDb(project.folder)
    database.execute(DBT + "insert into raw.people values (4, 'gone@x', 0)")
    queries = {
        "people": f"select id, n / 3 as third, array(cast(n as bigint)) as ns {LIVE}",
        "history": f"select id, n {LIVE}",
    }
    for name, sql in (MODELS | queries).items():
        project.write(f"{name}.sql", sql)
    keyed = {"business_key": ["id"], "merge": {"snapshot": True}}
    people = {"source": {"system": "dbt", "object": "raw.people"}, "columns": {"email": {"pii": True}}}
    staging = {
        "people": {"logic": "people.sql", "strategy": "view"},
        "history": {"logic": "history.sql", "strategy": "scd2", "surrogate_key": "sk", "unknown_member": True, **keyed},
    }
    project.pipeline(
        {
            "systems": {"dbt": {"type": "sql", "url": database.url}},
            "raw": {"tables": {"people": people | keyed | {"strategy": "scd1"}}},
            "staging": {"defaults": {"depends_on": ["raw.people"]}, "tables": staging},
            "marts": {
                "defaults": {"strategy": "replace", "depends_on": ["raw.people"]},
                "tables": {name: {"logic": f"{name}.sql"} for name in MODELS},
            },
        }
    )
    project.build(select="raw.people")
    database.execute("delete from raw.people where id = 4")
    project.build()


def test_each_table_is_compared_with_its_namesake(project):
    build(project)
    before, done = project.warehouse_bytes(), project.invoke("verify", "--against", "dbt")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert {
        *("same raw.people 3 row(s)", "same staging.people 3 row(s)", "same staging.history 3 row(s)"),
        *("same marts.totals 1 row(s)", "`n` is bigint here, and decimal(38,0) in main_marts.totals"),
        *("differs marts.big 1 row(s)", "missing marts.new", "Only in dbt: main_marts.forgotten, old.totals"),
        "it may be any of main.twice, old.twice. Name the schemas that count with --schema",
        "values differ in built_at; all else is the same",
        *("column(s) only here: n", "column(s) only in main_marts.wrong: extra"),
        *("`id` is int here, and string in main_marts.wrong", "3 row(s) here, and 2 in main_marts.wrong"),
        *("3 of 3 row(s) only here", "3 ***", "2 of 2 row(s) only in main_marts.wrong"),
    } < set(lines)
    assert "earlier versions: 0 here, 2 in main.history. `pipetree import`" in done.stdout
    assert "marts.stamped may read the clock" in done.stdout and "@x" not in done.output.lower()
    assert (done.exit_code, lines[-1]) == (1, "3 differs, 1 missing, 4 same, 1 failed")
    assert project.warehouse_bytes() == before

    settled = ["--select", "stamped,twice", "--ignore", "BUILT_AT", "--schema", "main", "--schema", "main_marts"]
    assert project.invoke("verify", "--against", "dbt", *settled).exit_code == 0
    assert project.invoke("verify", "--against", "dbt", "--select", "staging.people", "--schema", "old").exit_code == 1
    assert "Did you mean `dbt`" in project.invoke("verify", "--against", "dbtt").stderr
