"""The mark `pii` follows a column through logic."""

import pytest

from pipetree_assets.graph.dependencies import load_graph
from tests.logic.test_what_logic_sees import children

CLIENT = {"strategy": "replace", "columns": {"email": {"pii": True}}}
ADDRESS = "ann@example.com"


def test_a_renamed_column_shows_in_no_sample_and_no_statistics(project):
    logic = {
        "renamed.sql": "select id, city, email as contact from client",
        "below.sql": "select id, upper(contact) as loud from renamed",
        "python.py": "result = spark.table('client').selectExpr('id', 'email as contact')",
        "dropped.sql": "select contact from python",
    }
    check = {"name": "short", "expect": "length(contact) < 3", "on_fail": "warn"}
    tables = children(project, logic)
    tables["dropped"]["checks"] = [check | {"on_fail": "drop"}]
    project.tables(
        client=CLIENT, **tables | {name: tables[name] | {"checks": [check]} for name in ("renamed", "python")}
    )
    project.write("data/client.parquet", [{"id": 1, "city": "Oslo", "email": ADDRESS}])
    said = project.invoke("run", "--dry-run", "--diff", "markdown").output + project.invoke("run").output
    assert "Oslo" in said and "contact=***" in said and ADDRESS not in said.lower()
    assert "Oslo" in next(project.warehouse.glob("lake/renamed/_delta_log/*.json")).read_text()
    logs = {log: log.read_text().lower() for log in project.warehouse.glob("lake/*/_delta_log/*.json")}
    assert {"python", "dropped__quarantine"} < {log.parent.parent.name for log in logs}
    assert [log for log, text in logs.items() if ADDRESS in text] == []

    project.write("renamed.sql", "select id, city, city as contact from client")
    said = project.invoke("run", "--dry-run", "--diff").output
    assert "contact" in said and ADDRESS not in said.lower()


def test_a_column_that_the_logic_stops_giving_does_not_lose_its_mark_unasked(project):
    def run(logic, **columns):
        project.write("card.sql", logic)
        card = {"logic": "card.sql", "depends_on": "auto", "strategy": "scd2", "business_key": ["id"]}
        project.tables(client=CLIENT, card=card | {"columns": columns})
        return project.run().results["lake.card"]

    project.write("data/client.parquet", [{"id": 1, "city": "Oslo", "email": ADDRESS}])
    run("select id, city, email as contact from client")
    without = "select id, upper(city) as city from client"

    assert "`columns: {contact: {pii: true}}`" in run(without).error_message
    assert run(without, contact={"pii": True}).rows_written == 2

    assert not any(ADDRESS in log.read_text() for log in project.warehouse.glob("lake/card/_delta_log/*.json"))
    assert project.invoke("erase", "--mask", "--key", "id=1", "--yes").exit_code == 0
    assert project.rows("lake.card", "city", "contact") == [("OSLO", None), ("Oslo", None)]


@pytest.mark.parametrize(
    ("logic", "masked"),
    [
        ("select c.email as a, s.email as b from client c, shop s", "a"),
        ("with c (a, b) as (select email, id from client) select * from c", "a"),
        ("select id as a, city as b from shop union all select id, email from client", "b"),
        ("select a, id as b from client lateral view explode(split(email, '@')) e as a", "a"),
        ("select to_json(struct(*)) as a, id as b from client", "a"),
        ("select s.x as a, id as b from (select id, struct(email as x) as s from client)", "a"),
        ("select (select max(email) from client) as a, id as b from shop", "a"),
        ("select email as x, lower(x) as a, id as b from client where email like 'a%'", "a"),
        ("select * from shop union all select * from client", "ab"),
        ("select * from client unpivot (a for b in (email, city))", "ab"),
        ("select upper(email), id from client", "ab"),
        ("select sha2(email, 256) as cleared, id as b from client", ""),
    ],
)
def test_the_mark_follows_lineage_and_covers_all_where_that_is_unknown(project, logic, masked):
    child = children(project, {"t.sql": logic}, columns={"cleared": {"pii": False}})
    project.tables(client=CLIENT, shop={"strategy": "replace"}, **child)
    table = load_graph(project.config).pipeline.tables["lake.t"]
    assert "".join(name for name in ("a", "b", "cleared") if table.is_pii(name)) == masked
