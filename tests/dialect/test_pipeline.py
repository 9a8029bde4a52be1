"""The dialect as a pipeline meets it."""

from decimal import Decimal

ORDERS = [
    {"Id": 1, "Shop": "n", "Price": Decimal("2.00"), "Rate": 1.005},
    {"Id": 2, "Shop": "n", "Price": Decimal("0.50"), "Rate": 1e7},
]
LOGIC = {
    "latest.sql": """create temp view Latest as
        select * except (rate) from lake.orders qualify row_number() over (partition by shop order by id desc) = 1;
        select id, price / 3 as third, third * 3 as whole from LATEST""",
    "totals.sql": "select count(distinct id) n, sum(price) total from lake.orders",
    "totals_too.py": """from pyspark.sql import functions as F
result = spark.table("orders").agg(F.countDistinct("id").alias("n"), F.sum("price").alias("total"))""",
    "rates.py": """from pyspark.sql import functions as F
spark.table("orders").select(F.round("rate", 2).cast("string").alias("text")).createOrReplaceTempView("Rates")
result = spark.sql("select * from rates")""",
    "estimate.sql": "select approx_count_distinct(id) n from lake.orders",
    "collated.sql": "select shop collate utf8_lcase as shop from lake.orders",
    "misspelt.sql": "select prise from lake.orders",
}


def test_logic_is_rewritten_or_refused_without_java(project, no_java):
    project.write("data/orders.parquet", ORDERS)
    for file, text in LOGIC.items():
        project.write(file, text)
    tables = {file.partition(".")[0]: {"logic": file, "depends_on": "auto", "strategy": "replace"} for file in LOGIC}
    project.tables(orders={"strategy": "replace"}, **tables)
    results = project.run().results

    assert project.rows("lake.latest") == [{"id": 2, "third": Decimal("0.166667"), "whole": Decimal("0.500001")}]
    assert project.rows("lake.totals") == project.rows("lake.totals_too") == [{"n": 2, "total": Decimal("2.50")}]
    assert project.rows("lake.rates", "text") == [("1.01",), ("1.0E7",)]
    assert not any(result.notes for result in results.values())
    assert "`approx_count_distinct` estimates" in results["lake.estimate"].error_message
    assert results["lake.collated"].error_message.count("Install Java") == 1
    assert results["lake.misspelt"].error_message == "There is no column `prise`. Did you mean `Price`?"


def test_conditions_of_a_table_mean_what_they_mean_on_spark(project):
    prices = [{"id": n, "price": Decimal(price)} for n, price in enumerate(("5.50", "7.25", "0.40"), 1)]
    project.write("data/prices.parquet", prices)
    check = {"name": "whole", "expect": "cast(price as int) <> 0", "on_fail": "drop"}
    merge = {"delete_when": "cast(price as int) > 5"}
    project.tables(prices={"strategy": "scd1", "business_key": ["id"], "merge": merge, "checks": [check]})
    assert project.run().results["lake.prices"].status == "succeeded"
    assert [row["id"] for row in project.rows("lake.prices") if not row.get("_is_deleted")] == [1]


def test_a_query_on_which_the_engine_panics_does_not_pass_for_one_without_rows(project, monkeypatch):
    monkeypatch.setattr("pipetree_assets.orchestration.step._FIRST_WAIT_SECONDS", 0.01)
    alike = project.write("alike.parquet", [{"id": n, "v": "x"} for n in range(3)])
    rows = f"spark.read.parquet('{alike}').selectExpr('xxhash64(v)').toLocalIterator()"
    project.write("hashes.py", f"result = spark.range(len(list({rows})))")
    project.tables(hashes={"logic": "hashes.py", "depends_on": [], "strategy": "replace", "engine": "embedded"})
    result = project.run().results["lake.hashes"]
    assert "panicked" in result.error_message
    assert result.attempts == 3
