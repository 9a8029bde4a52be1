import json

import pytest

from pipetree_assets.redaction import without_quoted_values
from tests.support.erasing import files_with

PII = {"columns": {"Mail": {"pii": True}, "home": {"pii": True}}}
KEYED = {"strategy": "scd1", "business_key": ["mail"], **PII}


def outside_the_rows(project):
    logs = {"_delta_log", "pipeline_run_log"}
    return {path: content for path, content in project.warehouse_bytes().items() if logs.intersection(path.parts)}


def test_no_message_quotes_a_pii_column(project):
    project.write("cast.sql", "select cast(mail as int) as n from checked")
    tables = {
        "checked": {**KEYED, "checks": [{"name": "few", "expect": "n < 2", "on_fail": "drop"}]},
        "guarded": {**KEYED, "merge": {"snapshot": True}},
        "repeated": {**KEYED, "merge": {"on_duplicate": "fail"}},
        "retyped": {"strategy": "append", **PII},
        "expressed": {**KEYED, "merge": {"delete_when": "cast(mail as int) = 0"}},
    }
    project.tables(**tables, cast={"strategy": "replace", "logic": "cast.sql", "depends_on": "auto"})
    rows = [{"mail": "o'secret1", "n": 1}, {"mail": "secret2", "n": 2}]
    for name in tables:
        project.write(f"data/{name}.parquet", rows)
    project.write("data/retyped.parquet", [{"mail": 1}])
    project.write("data/repeated.parquet", [*rows, {"mail": "secret2", "n": 3}])
    first = project.run().results
    project.write("data/guarded.parquet", [{"mail": "secret3", "n": 1}])
    project.write("data/retyped.parquet", rows)
    second = project.invoke("run", "--select", "guarded,retyped").output

    assert first["lake.checked"].notes[-1].endswith("such as (mail=***, n=2)")
    assert "such as (mail=***)" in first["lake.repeated"].error_message
    assert "***" in first["lake.expressed"].error_message
    assert "***" in first["lake.cast"].error_message
    assert "Missing: ***, ***" in second
    assert "the value `***` would be lost" in second
    assert "secret" not in f"{first} {second}"
    assert files_with(outside_the_rows(project), "secret") == []


def test_no_message_about_a_file_quotes_one(project):
    system = {"type": "csv", "path": "data/{object}.csv", "columns": {"home": "int"}}
    tables = {name: {"source": {"system": "s", "object": name}, "strategy": "append", **PII} for name in "abc"}
    project.pipeline({"systems": {"s": system}, "lake": {"tables": tables}})
    project.write("data/a.csv", "home,n\nsecret,1\n")
    project.write("data/b.csv", "mail,home\n1,1\n2,2\nsecret3,3\n")
    project.write("data/c.csv", "Export for secret`4\n\nmail,home\nx,1\ny,2\n")

    results = project.run().results

    assert "line 2: column `home` is declared as int, but holds `***`" in results["lake.a"].error_message
    assert "is text because of `***`" in str(results["lake.b"].notes)
    assert "The title above it was left out" in str(results["lake.c"].notes)
    assert "secret" not in str(results)


def test_the_mark_holds_under_a_safe_name_a_forgotten_name_and_for_a_file_without_a_header(project):
    table = {"strategy": "scd1", "business_key": ["id"], "column_names": "safe"}
    project.tables("csv", a=table | {"columns": {"E Mail": {"pii": True}}})
    project.write("data/a.csv", "id,E Mail\n1,secret1\n")
    project.build()
    project.tables("csv", a=table | {"columns": {"mail": {"pii": True, "renamed_from": "E_Mail"}}})
    renaming = project.run().execution_id
    project.tables("csv", a=table | {"columns": {"mail": {"pii": True}}})
    assert project.invoke("rollback", renaming, "--yes").exit_code == 0
    project.write("data/a.csv", "1,secret1\n2,secret2\n")

    assert "looks like a row, not a header" in project.run().results["lake.a"].error_message
    assert files_with(outside_the_rows(project), "secret") == []


def test_the_log_has_no_bounds_of_one_after_compaction_and_rollback(project):
    project.tables(a={"strategy": "append", **PII, "checks": [{"name": "few", "expect": "n < 5", "on_fail": "drop"}]})
    for number in range(2):
        project.write("data/a.parquet", [{"mail": "secret", "home": {"town": "secret"}, "n": n} for n in (number, 9)])
        project.build()
    assert "2 file(s) compacted" in project.invoke("maintain").stdout
    assert project.invoke("rollback", project.run(init=True).execution_id, "--yes").exit_code == 0

    assert files_with(outside_the_rows(project), "secret") == []
    for entry in sorted((project.warehouse / "lake/a/_delta_log").glob("*.json")):
        added = [json.loads(line).get("add") for line in entry.read_text().splitlines()]
        assert all("n" in json.loads(file["stats"])["maxValues"] for file in added if file)
    assert project.rows("lake.a", "mail", "n") == [("secret", 0), ("secret", 1)]


def test_a_rollback_gives_no_bounds_to_one_that_was_dropped_since(project):
    table = {"strategy": "scd1", "business_key": ["id"]}
    project.tables(a=table | {"columns": {"mail": {"pii": True}}})
    project.write("data/a.parquet", [{"id": 1, "mail": "secret"}])
    project.build()
    project.tables(a=table | {"columns": {"mail": {"drop": True}}})
    assert project.invoke("migrate", "--select", "a", "--yes").exit_code == 0
    (run,) = max(project.rows("_meta.pipeline_run_log", "_execution_id"))
    assert project.invoke("rollback", run, "--yes").exit_code == 0

    assert project.rows("lake.a", "mail") == [("secret",)]
    assert files_with(outside_the_rows(project), "secret") == []


def test_verify_shows_no_value_of_one(project, shared_spark):
    project.write("data/a.parquet", [{"mail": "secret"}])
    project.write("b.sql", "select mail, rand() as chance from a")
    project.tables(a={"strategy": "replace", **PII}, b={"strategy": "replace", "logic": "b.sql", "depends_on": "auto"})
    project.build(select="a")

    shown = project.invoke("verify").stdout

    assert shown.count("***") == 2
    assert "secret" not in shown


@pytest.mark.parametrize(
    ("message", "masked"),
    [
        ("Cannot cast string 'O'Neil' to value of Int32 type", "Cannot cast string *** to value of Int32 type"),
        (
            """The value 'Ada' of the type "STRING" cannot be cast to "INT". Use `try_cast`""",
            'The value *** of the type "STRING" cannot be cast to "INT". Use `try_cast`',
        ),
        ("The value 4917012345L of the type", "The value *** of the type"),
        ('''invalid literal for int() with base 10: "O'Neil"''', "invalid literal for int() with base 10: ***"),
        (
            """It can't read the table's rows. Set `decimal: ","`.""",
            """It can't read the table's rows. Set `decimal: ","`.""",
        ),
    ],
)
def test_other_programs_messages_lose_what_they_quote(message, masked):
    assert without_quoted_values(message) == masked


def test_the_quarantine_and_old_runs_keep_the_mark_under_a_forgotten_name(project):
    def load(header, n, **columns):
        checks = [{"name": "few", "expect": "n < 5", "on_fail": "drop"}]
        project.tables("csv", a={"strategy": "scd1", "business_key": ["id"], "checks": checks, "columns": columns})
        project.write("data/a.csv", f"id,{header},n\n1,secret,{n}\n2,secret,{n + 5}\n3,secret,{n + 5}\n")
        return project.run().execution_id

    first = load("email", 1, email={"pii": True})
    load("email", 2, email={"pii": True})
    load("mail", 3, mail={"pii": True, "renamed_from": "email"})
    load("mail", 3.5, mail={"pii": True})

    shown = project.invoke("show", "a", "--run", first).stdout
    assert ("***" in shown, "secret" in shown) == (True, False)
    for command in (["maintain"], ["erase", "--key", "id=2", "--yes"]):
        assert project.invoke(*command).exit_code == 0
        assert files_with(outside_the_rows(project), "secret") == []
