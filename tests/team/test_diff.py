"""`--dry-run --diff`, and `show --run`."""

import json
import random
from collections import Counter
from os.path import getmtime

import pytest

CLIENTS = [{"id": n, "city": "Oslo", "mail": f"{n}@example.com"} for n in range(1, 5)]
KEYED = {"business_key": ["id"], "merge": {"snapshot": True, "snapshot_max_missing_ratio": 1, "on_duplicate": "pick"}}


def diff(project, *arguments):
    result = project.invoke("run", "--dry-run", "--diff", *arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_runs_changes_are_still_shown_after_its_events_were_compacted(project):
    project.tables(
        t={"strategy": "scd1", "business_key": ["id"], "merge": {"history": "sequence", "sequence_by": ["n"]}}
    )
    for number in (1, 2):
        project.write("data/t.parquet", [{"id": number, "n": number}])
        run = project.run().execution_id
    assert project.invoke("maintain").exit_code == 0
    state = max((project.warehouse / "_meta/state/lake/t").glob("*.json"), key=getmtime)
    assert len(json.loads(state.read_text())["event_files"]) == 1
    assert project.invoke("show", "t", "--run", run).stdout.startswith("lake.t, version 1: 1 row(s) come, 0 go")


def test_rows_that_come_go_and_change_are_shown_before_and_after_the_run(project):
    project.tables(client={"strategy": "scd2", "surrogate_key": "sk", "columns": {"mail": {"pii": True}}, **KEYED})
    project.write("data/client.parquet", CLIENTS)
    first = project.run().execution_id
    moved = [CLIENTS[1] | {"city": None, "mail": "new@example.com"}, CLIENTS[2] | {"city": "Rome"}]
    project.write("data/client.parquet", [*moved, CLIENTS[3], CLIENTS[0] | {"id": 5}])
    before = project.warehouse_bytes()
    expected = """ 1 row(s) come, 1 go, 2 change
  closed versions: 3 come, 0 go
  Come
    id  city  mail
    --  ----  ----
    5   Oslo  ***
  Go
    id  city  mail
    --  ----  ----
    1   Oslo  ***
  Change
    column  rows  id  before  after
    ------  ----  --  ------  -----
    city    2     2   Oslo    NULL
                  3   Oslo    Rome
    mail    1     2   ***     ***
"""
    assert diff(project).endswith("\n\nlake.client:" + expected)
    assert project.warehouse_bytes() == before
    second, idle = project.run().execution_id, project.run().execution_id
    assert project.invoke("show", "client", "--run", second).stdout == "lake.client, version 1:" + expected
    assert "4 row(s) come, 0 go" in project.invoke("show", "client", "--run", first).stdout
    assert "made no commit" in project.invoke("show", "client", "--run", idle).stdout
    assert "has no run 5" in project.invoke("show", "client", "--run", 5).stderr


def test_a_pull_request_shows_what_would_change_in_production(project):
    project.tables(
        client={"strategy": "scd1", **KEYED}, label={"logic": "label.sql", "depends_on": "auto", "strategy": "replace"}
    )
    project.write("data/client.parquet", CLIENTS)
    project.write("label.sql", "select id, city, 1 as old, 2 as kind from client where not _is_deleted")
    project.build()
    project.write(
        "label.sql",
        "select id, if(id = 1, '<b>|`@a`\\n', city) as city, '2' as kind, array(id) as new from client "
        "where not _is_deleted",
    )
    before = project.warehouse_bytes()
    text = diff(
        project, "markdown", "--init", "--changed", "--defer", project.warehouse, "--warehouse", project.folder / "dev"
    )

    assert "| `lake.label` | succeeded | 0 | 0 | 4 |\n" in text and "lake.client` |" not in text
    assert "| `city` | `1` | `1` | `Oslo` | `` '<b>\\|`@a`\\n' `` |\n" in text
    for remark in ("changed: kind int -> kind string", "added: new array<bigint>", "removed: old"):
        assert f"- `column {remark}`" in text
    assert project.warehouse_bytes() == before and not (project.folder / "dev").exists()


def test_a_diff_needs_a_dry_run(project):
    project.tables(client={"strategy": "replace"})
    assert project.invoke("run", "--diff").exit_code == 2


@pytest.mark.parametrize("seed", [1])
def test_the_counts_are_those_between_the_tables_before_and_after(project, seed):
    draw = random.Random(seed)
    tables = {
        "plain": {"strategy": "replace"},
        "days": {"strategy": "replace", "partition_by": "day"},
        "log": {"strategy": "append"},
        "marked": {"strategy": "scd2", "deletion_vectors": True, **KEYED},
        "soft": {"strategy": "scd1", **KEYED},
    }
    project.tables(**{name: {"source": {"system": "files", "object": "rows"}, **keys} for name, keys in tables.items()})

    def live(fqn):
        rows = project.arrow(fqn).to_pylist() if project.exists(fqn) else []
        return Counter((r["id"], r["v"], r["day"]) for r in rows if r.get("_is_current", not r["_is_deleted"]))

    for _ in range(3):
        rows = [
            {"id": n, "v": draw.choice([None, 1, 1]), "day": f"2026-03-0{n % 2 + 1}"}
            for n in draw.choices(range(12), k=14)
        ]
        project.write("data/rows.parquet", rows)
        found, before = (
            json.loads(diff(project, "--json"))["diff"],
            {f"lake.{name}": live(f"lake.{name}") for name in tables},
        )
        project.build()
        for fqn, old in before.items():
            new, counts = live(fqn), found[fqn]
            changed = len({row[0] for row in new - old} & {row[0] for row in old - new}) * bool(counts["key"])
            expected = ((new - old).total() - changed, (old - new).total() - changed, changed)
            assert (counts["came"]["count"], counts["went"]["count"], counts["changed"]) == expected, fqn


def test_a_wider_type_changes_no_row_and_spaces_and_private_fields_do_not_pass_unseen(project):
    keyed = {"strategy": "scd1", "business_key": ["id"], "columns": {"mail": {"pii": True}}}
    project.tables(t=keyed)
    row = {"id": 1, "v": 20, "s": "x", "to": {"mail": "a@example.com"}}
    project.write("data/t.parquet", [row, row | {"id": 2}])
    project.build()
    project.write("data/t.parquet", [row | {"id": 2, "s": "x "}, row | {"id": 3, "v": 0.5}])
    found = json.loads(diff(project, "--json"))["diff"]["lake.t"]
    assert (found["came"]["rows"], found["went"]["count"]) == ([["3", "0.5", "x", "***"]], 0)
    assert found["columns"] == [{"name": "s", "count": 1, "examples": [["2", "x", "'x '"]]}]
