"""Other warehouses' SQL, put into the manifest. The values are those that each warehouse's documentation gives."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

pytestmark = pytest.mark.long

# The row has cents = -705, customer_id = 2, and placed_at = Tuesday 2024-04-30 12:00.
VALUES = {
    "postgres": {
        "cents / 100": -7,
        "cents / 100.0 = -7.05": True,
        "(cents / 10.0)::int": -71,
        "(cents / 10.0::float)::int": -70,
        "cents::numeric / 8 = -88.125": True,
        "'abcdef'::varchar(3)": "abc",
        "concat(status, null, '!')": "refunded!",
        "placed_at::date - '2024-04-01'": 29,
        "placed_at + '1 day'::interval": datetime(2024, 5, 1, 12, tzinfo=UTC),
        "placed_at::date + interval '1 month' * customer_id": datetime(2024, 6, 30, tzinfo=UTC),
        "date_part('dow', placed_at)": 2,
        "to_char(placed_at, 'YYYY-MM')": "2024-04",
        "regexp_replace(status, 'd', '$')": "refun$ed",
        "status ~* '^REF'": True,
        "'{\"a\": {\"b\": 7}}'::json -> 'a' ->> 'b'": "7",
        "(select customer_id from orders order by customer_id desc limit 1)": None,
    },
    "snowflake": {
        "(cents / 10)::int": -71,
        "greatest(cents, nullif(id, id))": None,
        "concat(status, nullif(status, status))": None,
        "datediff(month, '2024-03-31'::date, placed_at)": 1,
        "datediff(week, '2024-04-28'::date, placed_at)": 1,
        "dateadd(day, 1, placed_at)": datetime(2024, 5, 1, 12, tzinfo=UTC),
        "dateadd(month, -2, placed_at::date)": date(2024, 2, 29),
        "date_trunc('month', placed_at::date)": date(2024, 4, 1),
        "dayofweek(placed_at)": 2,
        "div0(cents, id - 3)": 0,
        "status rlike 'ref'": False,
        "regexp_substr(status, 'x+')": None,
        'parse_json(\'{"a": {"b": 7}}\'):a.b::int': 7,
    },
    "bigquery": {
        "cast(cents / 10 as int64)": -71,
        "cast(cents as numeric)": Decimal(-705),
        '"text"': "text",
        "date_diff(date(placed_at), date '2024-04-27', week)": 1,
        "timestamp_diff(placed_at, timestamp '2024-04-29 13:00:00', day)": 0,
        "date_trunc(date(placed_at), week)": date(2024, 4, 28),
        "date_sub(date(placed_at), interval 1 quarter)": date(2024, 1, 30),
        "timestamp_add(placed_at, interval 90 minute)": datetime(2024, 4, 30, 13, 30, tzinfo=UTC),
        "extract(dayofweek from placed_at)": 3,
        "safe_divide(cents, 0)": None,
        "regexp_extract(status, r'f\\w')": "fu",
        "split(status, 'u')[offset(1)]": "nded",
        "to_hex(md5('a'))": "0cc175b9c0f1b6a831c399e269772661",
    },
    "databricks": {"cast(cents / 10 as int)": -70, "datediff(placed_at, date '2024-04-01')": 29, '"text"': "text"},
}


def with_model(shop, adapter, items, rest=""):
    orders = "`shop`.`main_raw`.`orders`" if adapter in ("bigquery", "databricks") else "shop.main_raw.orders"
    listed = ", ".join(f"{item} as c{place}" for place, item in enumerate(items))
    sql = f"select {listed} from orders where id = 3 {rest}"

    def change(manifest):
        manifest["metadata"]["adapter_type"] = adapter
        manifest["nodes"] = {name: manifest["nodes"][name] for name in ("seed.shop.orders", "model.shop.numbers")}
        manifest["nodes"]["model.shop.numbers"] |= {
            "raw_code": sql.replace("from orders", "from {{ ref('orders') }}"),
            "compiled_code": sql.replace("from orders", f"from {orders}"),
        }
        manifest["sources"] = manifest["unit_tests"] = {}

    shop.edit_manifest(change)
    (shop.folder / "target/catalog.json").unlink()
    project = shop.converted()
    return project, (project.folder / "FROM_DBT.md").read_text()


@pytest.mark.parametrize("adapter", VALUES)
def test_a_translation_gives_the_values_of_the_warehouse(shop, adapter):
    project, report = with_model(shop, adapter, VALUES[adapter])

    project.build()

    assert dict(zip(VALUES[adapter], project.rows("main.numbers")[0].values(), strict=True)) == VALUES[adapter]
    assert ("Models that keep their text: 1" in report) == (adapter == "databricks")
    assert "SQL to check" not in report


def test_what_may_mean_something_else_is_reported(shop):
    doubtful = ["age(placed_at)", "other / 2", "array_agg(id)", "cast(cast(cents as double precision) as text)"]

    _, report = with_model(shop, "postgres", doubtful)

    assert [item for item in doubtful if f"`{item}`" not in report.partition("## SQL to check")[2]] == []


def test_the_outermost_union_is_checked_too(shop):
    _, report = with_model(shop, "duckdb", ["id", "cents"], "union all by name select 1 as c1, 2 as c0")

    assert "`union by name`" in report.partition("## SQL to check")[2]
