"""What the catalog says and keeps back, without a browser."""

import json
import re

from click.testing import CliRunner

from pipetree_assets.cli import main
from tests.config.files import SHOP, write, write_tables


def graph(file, *arguments, env=None):
    return CliRunner().invoke(main, ["graph", "--config", str(file), "--format", "html", *arguments], env=env)


def entries(result):
    assert result.exit_code == 0, result.output
    catalog = re.search(r'<script id="catalog" type="application/json">(.*?)</script>', result.stdout)[1]
    return {entry["id"]: entry for entry in json.loads(catalog)}


def test_no_secret_is_on_the_page(tmp_path):
    write(tmp_path, "select 1 where '{{ var('region') }}' = 'x'", "check.sql")
    tables = {
        "a.api": {"source": {"system": "shop", "object": "orders?page=2&api_key=hush1"}},
        "a.plain": {
            "sql": "select {{ var('rate') }} as rate, 'hush2' as same",
            "description": "At https://hush3@host/",
        },
        "a.reversed": {"sql": "select '{{ var('region') | reverse }}' as region"},
        "a.given": {"sql": "select '{{ var('day') }}' as day", "checks": [{"name": "c", "sql": "check.sql"}]},
        "a.named": {"sql": "select sha2('{{ var('hash_salt') }}', 256) as hashed"},
        "a.set": {"sql": "{% set token = 'hush7' %}select '{{ token }}' as value"},
        "a.url": {"sql": "select 'https://host/file?sv=1&sig=hush8' as link, 'jdbc:x://h;password=hush9' as jdbc"},
        "a.python": {"py": "key = 'hush10'\nresult = spark.range(1)", "depends_on": []},
    }
    variables = {"rate": 7, "region": {"env": "REGION"}, "day": "monday", "hash_salt": "hush6"}
    systems = SHOP | {"db": {"type": "sql", "url": "postgresql://ann:hush2@127.0.0.1/db"}}
    file = write_tables(tmp_path, tables, vars=variables, systems=systems, defaults={"templates": True})
    result = graph(file, "--var", "day=hush5", env={"REGION": "hush4"})

    found = entries(result)
    assert not re.findall(r"hush\d+|4hsuh", result.stdout)
    assert found["a.plain"]["sql"] == "select 7 as rate, '***' as same"
    assert ["Source", "orders?page=2&api_key=*** of shop (csv)"] in found["a.api"]["facts"]
    assert found["a.given"]["sql"] == "select '{{ var('day') }}' as day" and "day" in found["a.given"]["sqlNote"]


def test_without_a_warehouse_it_has_only_the_columns_and_lineage_that_are_certain(tmp_path):
    tables = {
        "a.orders": {"columns": {"id": {"type": "bigint", "description": "The order"}, "gone": {"drop": True}}},
        "a.other": {},
        "b.renamed": {"sql": "select id as key, id + 1 as next, unknown from a.orders"},
        "b.stacked": {"sql": "select * from a.other union all select key as wrong from b.renamed"},
    }
    file = write_tables(tmp_path, tables)
    found = entries(graph(file))
    assert found["b.renamed"]["columns"] == [
        {"name": "key", "type": "bigint", "description": "The order", "origins": [["a.orders", "id"]]},
        {"name": "next", "origins": [["a.orders", "id"]]},
        {"name": "unknown"},
    ]
    assert [column["name"] for column in found["a.orders"]["columns"]] == ["id"]
    assert "columns" not in found["b.stacked"] and all(entry["isIncomplete"] for entry in found.values())
    assert "There are no tables in" in graph(file, "--warehouse", str(tmp_path / "mistyped")).stderr

    write(tmp_path, "{}", "warehouse/_meta/state/a/orders/1.json")
    write(tmp_path, "no Delta table", "warehouse/a/orders/file")
    sizes = {fqn: dict(entry["facts"])["Size"] for fqn, entry in entries(graph(file)).items()}
    assert sizes["a.orders"].startswith("It can't be read") and sizes["a.other"] == "It has not been built."


def test_it_says_which_table_is_held_back(project):
    project.write("child.sql", "select id from lake.parent")
    checks = [{"name": "small", "expect": "id < 2"}]
    project.tables(
        parent={"strategy": "replace"},
        child={"logic": "child.sql", "strategy": "replace", "checks": checks, "depends_on": "auto"},
    )
    for key in (1, 2):
        project.write("data/parent.parquet", [{"id": key}])
        project.run()
    found = {fqn: dict(entry["facts"]).get("Held back") for fqn, entry in entries(graph(project.config)).items()}
    assert found == {
        "lake.parent": "Queries get an earlier version, because lake.child has failed.",
        "lake.child": None,
    }
