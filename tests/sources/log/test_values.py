"""A value from the log is the one that a plain read gives."""

import pyarrow.parquet as pq
import pytest

from tests.sources.sql.test_servers import BOTH, TYPES
from tests.support.captured import capture
from tests.support.databases import declare

pytestmark = pytest.mark.long
AWKWARD = [
    ("real", "'NaN'", "'-Infinity'", "3.4028235e38", "1e-45", "0.1"),
    ("float8", "'Infinity'", "'-0'", "5e-324", "1.7976931348623157e308"),
    ("date", "'infinity'", "'0001-01-01'"),
    ("timestamp", "'-infinity'", "'0099-12-31 23:59:59.999999'"),
    ("timestamptz", "'1880-01-01 00:00 Europe/Amsterdam'", "'9999-12-31 23:59:59.5Z'"),
    ("numeric", "1e20", "-0.5", "0"),
    ("text", "''", r"E'\\ \n '' \"'", "'NULL'"),
    ("bytea", "''"),
    ("char(4)", "'a'"),
    ('"char"', "'a'"),
    ("name", "'a'"),
    ("oid", "7"),
    ("bit(3)", "B'101'"),
    ("inet", "'10.0.0.1'"),
    ("cidr", "'10.1'"),
    ("xml", "'<a b=\"1\"/>'"),
    ("point", "'(0.1,0.30000000000000004)'"),
    ("tsvector", "'a b'"),
    ("tstzrange", "'[2026-03-01 12:00+01,)'"),
    ("mood", "'glad'"),
    ("mood[]", "'{glad,null}'", "'{}'"),
    ("pair", "(1, '2026-03-01')"),
    ("price", "1.5"),
    ("bool[]", "'{t,f}'"),
    ("bytea[]", r"array['\x00'::bytea]"),
    ("inet[]", "'{10.0.0.1}'"),
    ("char(3)[]", "'{a}'"),
    ("numeric[]", "'{1.5,100000000000}'"),
    ("money[]", "'{1234.5}'"),
    ("date[]", "'[0:1]={infinity,2026-03-01}'"),
    ("interval[]", "'{1 day}'"),
    ("jsonb[]", "array['{\"a\": 1}'::jsonb]"),
    ("numeric(50,2)[]", "'{1}'"),
]
AS_TEXT = [("bool", "true"), ("char(4)", "'a'"), ("money", "1234.5"), ("int[]", "'{1}'"), ("timestamptz", "'infinity'")]


def test_every_type_is_as_from_a_plain_read(project, db):
    listed = [*((kind, value) for kind, value, _ in [*BOTH, *TYPES["postgresql"]]), *AWKWARD, *AS_TEXT]
    columns = {f"c{place}": column for place, column in enumerate(listed)}
    declared = {name: {"type": "string"} for name in list(columns)[-len(AS_TEXT) :]} | {"third": {"type": "double"}}
    db.as_loader(f"""
        create type mood as enum ('glad'); create type pair as (n int, day date);
        create domain price as numeric(6, 2) check (value > 0);
        create table t (id int primary key, {", ".join(f"{name} {kind}" for name, (kind, *_) in columns.items())},
            third numeric default 1 / 3.0, "Twice Id" numeric generated always as (id * 2.0) stored,
            shout text generated always as (upper(coalesce(c6, 'c5')) || id::text) stored)
    """)
    keys = {"object": "t", "strategy": "scd1", "columns": declared}
    declare(project, db, logged=keys | {"capture": "log"}, plain=keys)
    project.build(select="logged")
    for id in range(6):
        row = (values[id] if id < len(values) else "null" for _, *values in columns.values())
        db.execute(f"insert into t values ({id}, {', '.join(row)})")
    assert not any("read whole" in note for note in project.build()["lake.logged"].notes)
    assert project.types("lake.logged") == project.types("lake.plain")
    logged, plain = (
        [{k: repr(v) for k, v in row.items()} for row in project.rows(f"lake.{name}")] for name in ("logged", "plain")
    )
    assert len(logged) == 6
    for ours, theirs in zip(logged, plain, strict=True):
        assert ours == theirs


def test_a_value_that_fits_no_type_stops_only_its_table_until_a_full_run(project, db):
    db.as_loader("create table t (id int primary key, v numeric(5, 2)); insert into t values (1, 1)")
    capture(project, db, t={}, texts={"object": "t", "columns": {"v": {"type": "string"}}})
    project.build()
    db.execute("update t set v = 'NaN'; update t set v = 2")
    assert "`v` holds NaN" in project.run().results["lake.t"].error_message
    assert project.rows("lake.texts", "v") == [("1.00",), ("2.00",), ("NaN",)]
    project.build(run_options={"run_mode": "full"})
    assert project.rows("lake.t", "v", "_is_current") == [(1, False), (2, True)]


def test_a_generated_column_of_a_long_value_and_a_dropped_column(project, db):
    db.as_loader("""
        create table t (id int primary key, v int, secret text, body text,
            size int generated always as (length(body)) stored, sum int generated always as (length(body) + v) stored);
        alter table t alter body set storage external; insert into t values (1, 0, 'hidden', repeat('x', 9000))
    """)
    capture(project, db, t={"columns": {"secret": {"drop": True}}})
    project.build()
    db.execute("update t set v = 1")
    assert "`columns: {sum: {drop: true}}`" in project.run().results["lake.t"].error_message
    assert [pq.read_schema(file).names[2:] for file in project.warehouse.glob("_meta/log/*/*/*.parquet")] == [
        ["id", "v", "body"]
    ]
    capture(project, db, t={"columns": {"secret": {"drop": True}, "sum": {"drop": True}}})
    project.build()
    assert project.rows("lake.t", "v", "size") == [(0, 9000), (1, 9000)]


def test_a_full_read_follows_an_altered_type_and_spells_xml_as_the_log_does(project, db):
    db.as_loader("""
        create type mood as enum ('glad'); create type pair as (n int, m mood); create domain pairs as pair[];
        create table t (id int primary key, v pairs, x xml, xs xml[]);
        create function note() returns xml return '<?xml version="1.0" encoding="UTF-8"?><a/>'::xml;
        insert into t values (1, null, note(), array[note(), null]), (2, array[(1, 'glad')::pair], null, null)
    """)
    capture(project, db, t={})
    project.build()
    db.execute("update t set v = v; alter type mood rename value 'glad' to 'fine'")
    project.build()
    db.execute("alter type pair add attribute more int")
    project.build()
    values = project.rows("lake.t", "id", "_valid_from", "v", "x", "xs")
    assert [row[2:] for row in values] == [
        (None, "<a/>", ["<a/>", None]),
        *(([pair], None, None) for pair in ("(1,glad)", "(1,fine)", "(1,fine,)")),
    ]
