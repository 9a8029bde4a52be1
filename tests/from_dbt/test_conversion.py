"""A converted project gives dbt's rows, day after day, and its report names the rest."""

import json
import re
import shlex

import duckdb
import pytest

pytestmark = pytest.mark.long


def entries(project):
    """Gives all that the report says of each subject, under its heading."""
    found = {}
    for section in (project.folder / "FROM_DBT.md").read_text().split("\n## ")[1:]:
        for subjects, sentence in re.findall(r"(?m)^- \*\*(.*?)\*\*: (.*(?:\n  .*)*)", section):
            for subject in subjects.split(", "):
                key = section.splitlines()[0], subject
                found[key] = found.get(key, "") + sentence
    return found


def verdict(project, *options):
    result = project.invoke("verify", "--against", "dbt", *options)
    assert result.exit_code == 0, result.output
    return result.output.splitlines()[-1]


def test_the_tables_equal_those_of_dbt_on_two_days(shop, monkeypatch):
    project = shop.converted()
    monkeypatch.chdir(project.folder)
    assert project.invoke("validate", "--strict").exit_code == 0
    history = [text for (topic, _), text in entries(project).items() if topic.startswith("History")]
    for copy, command in (re.findall(r"`(.*?)`", text) for text in history):
        with duckdb.connect(shop.folder / "shop.duckdb") as connection:
            connection.execute(copy)
        imported = project.invoke(*shlex.split(command)[1:], "--yes")
        assert imported.exit_code == 0, imported.output

    results = project.build()

    # dbt stores neither the ephemeral model nor the view of a snapshot's versions.
    assert (len(history), verdict(project)) == (4, "27 same, 2 skipped")
    warned = {name for result in results.values() for name in re.findall(r"check (\w+):", str(result.notes))}
    assert warned == {"customer_id_not_null", "few_lack_customer_2", "id_relationships"}
    assert project.invoke("test").output.splitlines()[-1] == "4 passed, 0 failed"

    # Order 2, the only one of the app, has gone. Order 3 has changed, and order 5 is new.
    for folder in (shop.folder, project.folder):
        seed = folder / "seeds/orders.csv"
        rows = re.sub(r"(?m)^2,.*\n", "", seed.read_text()).replace("refunded", "paid")
        seed.write_text(rows + "5,2,web,300,2025-06-01T09:00:00,paid\n")
    kept = "order_log latest_orders channel_orders customer_orders open_years order_history account_history"
    change = "update crm.account set tier = 'gold', changed_at = '2024-02-01' where id = 2"
    shop.dbt(change, "seed --select orders", f"build --select {kept} yearly_orders --indirect-selection empty")
    selection = ["--select", kept.replace(" ", ",")]
    assert project.invoke("run", "--select", f"{selection[1]},yearly_orders", "--with-ancestors").exit_code == 0

    assert verdict(project, *selection) == "7 same"
    assert (2,) in project.rows("main_marts.customer_orders", "order_id")
    # dbt keeps order 2 in its old batch too, but would need a backfill for order 5.
    with duckdb.connect(shop.folder / "shop.duckdb") as connection:
        assert (2,) in connection.sql("select order_id from main_marts.yearly_orders").fetchall()
    for table in ("order_log", "latest_orders", "channel_orders", "yearly_orders"):
        assert project.rows(f"main_marts.{table}", "order_id") == [(1,), (2,), (3,), (4,), (5,)]
    assert (len(project.rows("main_history.order_history")), len(project.rows("main_history.account_history"))) == (
        6,
        3,
    )


def test_checks_fail_where_the_tests_of_dbt_do(shop):
    project = shop.converted()
    seed = project.folder / "seeds/orders.csv"
    seed.write_text(
        seed.read_text() + "6,,web,-5000,2024-06-01T09:00:00,paid\n7,1,web,5,2024-06-01T09:00:00,refunded\n"
    )
    project.write("seeds/orders.csv", seed.read_text() + "8,1,web,5,2024-06-01T09:00:00, \n")

    message = project.run(select=["stg_orders"], with_ancestors=True).results["main.stg_orders"].error_message

    failed = "paid_has_customer few_lack_customer amount_at_least refunds_are_negative "
    failed += "status_not_blank status_accepted_values"
    assert sorted(re.findall(r"Check (\w+) failed", message)) == sorted(failed.split())


def test_models_keep_their_text_and_the_report_names_the_rest(shop):
    failed = next(name for name in json.loads(shop.manifest.read_text())["nodes"] if "totals_agree" in name)
    (shop.folder / "target/run_results.json").write_text(
        json.dumps({"results": [{"unique_id": failed, "status": "fail"}]})
    )
    project = shop.converted()

    def text(path):
        return (project.folder / path).read_text()

    report = entries(project)
    translated = {subject for topic, subject in report if topic.startswith("Translated")}
    assert translated == {"by_status", "groups", "numbers", "stars", "texts", "times", "unions"}
    assert text("models/marts/revenue.sql") == (shop.folder / "models/marts/revenue.sql").read_text().split("\n", 1)[1]
    assert "{{ helpers_key_of(['customer_id']) }}" in text("models/marts/per_customer.sql")
    assert "{# Cents as a decimal amount. #}" in text("macros/money.sql")
    assert "from {{ ref('orders') }}" in text("models/meaning/numbers.sql")
    assert 'description: "The shop\'s number of the order"' in text("models/staging/staging.yaml")
    assert "freshness: {warn_after: 12h, fail_after: 36500d, column: placed_at}" in text("seeds/tables.yaml")
    assert "Python model" in report["Needs a decision", "scored"] and "hooks" in report["Needs a decision", "revenue"]
    assert re.search(
        "result of a query.*`SHOP_REGION`", report["Values that were fixed when dbt compiled", "by_status"]
    )
    assert {"board", "how_many", "retired", "statuses"} <= {
        name for topic, name in report if topic == "Not carried over"
    }
    doubts = {subject: text for (topic, subject), text in report.items() if topic == "SQL to check"}
    assert doubts.keys() == {"groups", "per_customer"} and all("rows that tie" in text for text in doubts.values())
    assert report["Not carried over", "yearly_orders"] == "The setting `full_refresh`."
    assert "as dbt stored them" in report["Works differently here", "customers.credit"]
    assert "failed in dbt" in report["Needs a decision", "totals_agree"]
    # dbt answers `has_column` while it compiles, so a check with that SQL could never fail.
    assert "schema_policy: fail" in text("models/marts/marts.yaml") and not [*project.folder.rglob("*has_column*")]


def test_without_a_catalog_seeds_get_the_types_of_dbt(shop):
    def declared():
        project = shop.converted()
        text = (project.folder / "seeds/tables.yaml").read_text()
        project.folder.rename(project.folder.with_name(f"converted-{len(list(shop.folder.parent.iterdir()))}"))
        return text

    from_catalog = declared()
    (shop.folder / "target/catalog.json").unlink()

    assert declared() == from_catalog and "code: {type: int}" in from_catalog


def test_a_row_of_units_in_a_seed_is_a_row_and_an_empty_one_is_reported(shop):
    (shop.folder / "target/catalog.json").unlink()
    (shop.folder / "seeds/orders.csv").write_text("id,cents,weight\n,(EUR),(kg)\n1,250,1.5\n2,300,2.5\n,,\n")
    shop.edit_manifest(
        lambda manifest: manifest.update(
            nodes={"seed.shop.orders": manifest["nodes"]["seed.shop.orders"] | {"description": None}},
            sources={},
            unit_tests={},
        )
    )
    project = shop.converted()

    project.build()

    assert project.rows("main_raw.orders", "cents") == [("(EUR)",), ("250",), ("300",)]
    assert "Empty rows" in entries(project)["Works differently here", "orders"]


def test_a_secret_is_written_nowhere(shop):
    def with_secret(manifest):
        manifest["nodes"]["model.shop.top_scored"] |= {
            "raw_code": "select md5('{{ env_var('HASH_SALT') }}') as id",
            "compiled_code": "select md5('hunter2') as id",
        }

    shop.edit_manifest(with_secret)
    settings = shop.folder / "dbt_project.yml"
    settings.write_text(settings.read_text().replace("vars:", "vars:\n  api_token: hunter2"))
    project = shop.converted()

    assert not [file for file in project.folder.rglob("*.*") if "hunter2" in file.read_text()]
    assert "HASH_SALT" in entries(project)["Needs a decision", "top_scored"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest["metadata"].update(dbt_schema_version="x/manifest/v99.json"), "version v99"),
        (lambda manifest: manifest["metadata"].update(adapter_type="oracle"), "compiled for oracle"),
        (lambda manifest: manifest["nodes"]["model.shop.revenue"].pop("compiled_code"), "is not compiled.*revenue"),
        (lambda manifest: manifest["nodes"]["seed.shop.orders"].update(original_file_path="gone.csv"), "gone.csv"),
        (lambda manifest: manifest["nodes"]["model.shop.revenue"].pop("depends_on"), "not as dbt writes it"),
        (lambda manifest: manifest["nodes"]["model.shop.revenue"].update(name=None), "has no `name`"),
    ],
)
def test_a_refusal_writes_nothing(shop, change, message):
    shop.edit_manifest(change)

    result = shop.new()

    assert result.exit_code and re.search(message, result.output), result.output
    assert not (shop.folder.parent / "converted").exists()


def test_no_file_is_overwritten_and_none_is_left_after_a_failure(shop):
    folder = shop.folder.parent / "converted"
    (folder / "macros").mkdir(parents=True)
    (folder / "macros/money.sql").write_text("mine")
    assert "would overwrite" in shop.new().output

    (folder / "macros/money.sql").rename(folder / "macros/mine.sql")
    (folder / "snapshots").symlink_to("nowhere")
    assert "Nothing was written" in shop.new().output
    assert sorted(file.name for file in folder.rglob("*")) == ["macros", "mine.sql", "snapshots"]
