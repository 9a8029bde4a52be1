"""Time to convert a large dbt project. It writes the manifest itself, in the shape that dbt 1.11 gives it.

python benchmarks/from_dbt.py [--models 2000]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STAGING = """{{{{ config(materialized='view') }}}}
with source as (
    select * from {a}
),

renamed as (
    select
        id,
        customer_id,
        -- The source counts in cents.
        {amount} as amount,
        lower(trim(status)) as status,
        cast(placed_at as timestamp) as placed_at
    from source
    where id is not null
)

select * from renamed
"""
MART = """with orders as (
    select * from {a}
),

others as (
    select customer_id, sum(amount) as total, count(*) as orders, max(placed_at) as latest
    from {b}
    where status in ('paid', 'sent')
    group by 1
)

select
    orders.id,
    orders.customer_id,
    case when others.orders > 1 then orders.amount {operator} others.total else orders.amount end as amount,
    coalesce(orders.status, 'unknown') as status,
    orders.placed_at,
    row_number() over (partition by orders.customer_id order by orders.placed_at) as place
from orders
left join others on others.customer_id = orders.customer_id
"""
MACRO = "{% macro amount(column) %}cast({{ column }} / 100 as decimal(12, 2)){% endmacro %}"
SOURCE_TYPES = {"id": "INTEGER", "customer_id": "INTEGER", "cents": "BIGINT", "status": "VARCHAR", "placed_at": "DATE"}


def node(kind: str, name: str, folder: str, parents: list[dict], **more: object) -> dict:
    return {
        "resource_type": kind,
        "unique_id": f"{kind}.big.{name}",
        "name": name,
        "package_name": "big",
        "database": "big",
        "schema": "main",
        "relation_name": f'"big"."main"."{name}"',
        "columns": {},
        "original_file_path": f"models/{folder}/{name}.sql",
        "depends_on": {"macros": [], "nodes": [parent["unique_id"] for parent in parents]},
        "config": {},
        **more,
    }


def model(number: int, parents: list[dict]) -> dict:
    """Half of the marts divide decimals, and so have to be translated."""
    text, operator = (STAGING if len(parents) == 1 else MART), "+/"[number % 2]
    calls = [f"source('raw', '{p['name']}')" if "source_name" in p else f"ref('{p['name']}')" for p in parents]
    raw = text.format(
        a=f"{{{{ {calls[0]} }}}}", b=f"{{{{ {calls[-1]} }}}}", amount="{{ amount('cents') }}", operator=operator
    )
    relations = {"a": parents[0]["relation_name"], "b": parents[-1]["relation_name"]}
    compiled = text.format(**relations, amount="cast(cents / 100 as decimal(12, 2))", operator=operator)
    return node(
        *("model", f"m{number}", f"area_{number // 50}", parents),
        raw_code=raw,
        compiled_code=compiled.removeprefix("{{ config(materialized='view') }}"),
        alias=f"m{number}",
        config={"materialized": "view" if len(parents) == 1 else "table"},
        columns={name: {"description": f"The {name} of the order"} for name in ("id", "amount", "status")},
    )


def tests_of(subject: dict) -> list[dict]:
    queries = {
        "not_null": "select id from {} where id is null",
        "unique": "select id, count(*) from {} where id is not null group by id having count(*) > 1",
    }
    return [
        node(
            *("test", f"{kind}_{subject['name']}_id", "tests", [subject]),
            raw_code="",
            compiled_code=query.format(subject["relation_name"]),
            column_name="id",
            attached_node=subject["unique_id"],
            test_metadata={"name": kind, "kwargs": {}},
        )
        for kind, query in queries.items()
    ]


def write_project(folder: Path, count: int) -> None:
    """A quarter of the models are views of a source each, and the others join two earlier ones. Each has two tests."""
    sources = [node("source", f"s{n}", "raw", [], source_name="raw", identifier=f"s{n}") for n in range(count // 4 + 1)]
    models = [model(number, [source]) for number, source in enumerate(sources)]
    for number in range(len(models), count):
        models.append(model(number, [models[number // 2], models[number // 3]]))
    macro = node("macro", "amount", "..", [], macro_sql=MACRO, original_file_path="macros/amount.sql")
    manifest = {
        "metadata": {"dbt_schema_version": "manifest/v12.json", "adapter_type": "duckdb"},
        "nodes": {one["unique_id"]: one for subject in models for one in (subject, *tests_of(subject))},
        "sources": {source["unique_id"]: source for source in sources},
        "macros": {macro["unique_id"]: macro},
    }
    columns = {name: {"name": name, "type": kind, "index": 0} for name, kind in SOURCE_TYPES.items()}
    (folder / "target").mkdir(parents=True)
    (folder / "dbt_project.yml").write_text("name: big\n")
    (folder / "target/manifest.json").write_text(json.dumps(manifest))
    catalog = {"sources": {source["unique_id"]: {"columns": columns} for source in sources}}
    (folder / "target/catalog.json").write_text(json.dumps(catalog))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    count = parser.parse_args().models
    with tempfile.TemporaryDirectory() as scratch:
        write_project(Path(scratch, "dbt"), count)
        started = time.monotonic()
        command = [sys.executable, "-m", "pipetree_assets", "new", "converted", "--from-dbt", "dbt"]
        subprocess.run(command, cwd=scratch, check=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"{count} models: {time.monotonic() - started:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU")


if __name__ == "__main__":
    main()
