"""`--init` discards history, so it counts it, asks, and says how to get it back."""

import os
import pty
import re
import shlex
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import pipetree_assets
from pipetree_assets.table import clock

CITIES = [("Bern",), ("Oslo",), ("Rome",)]


@pytest.fixture
def history(project):
    project.tables("csv", client={"strategy": "scd2", "business_key": ["k"], "unknown_member": True})
    for (city,) in CITIES:
        project.write("data/client.csv", f"k,city\n1,{city}\n")
        project.build()
    return project


def cities(project):
    return project.rows("lake.client", "city")[1:]


def test_discarded_rows_are_counted_and_the_noted_command_brings_them_back(history):
    dry = history.build(init=True, dry_run=True)["lake.client"]
    assert (dry.rows_inserted, dry.rows_deleted, dry.rows_written) == (1, 3, 4)
    assert dry.notes == ["--init would discard 3 row(s), 2 of them closed versions"]

    unasked = history.invoke("run", "--init")
    assert (unasked.exit_code, cities(history)) == (2, CITIES)
    assert "2 of them closed versions" in unasked.stderr and "add --yes" in unasked.stderr
    assert history.invoke("run", "--init", "--yes").exit_code == 0
    assert cities(history) == [("Rome",)]
    deleted, (note,) = history.rows("_meta.pipeline_run_log", "rows_deleted", "notes")[-1]
    assert deleted == 3
    _, name, _, config, *arguments = shlex.split(note.partition("to get them back: ")[2])
    assert config == str(history.config)
    assert history.invoke(name, *arguments, "--yes").exit_code == 0
    assert cities(history) == CITIES


def test_protected_days_outlast_an_undone_init_and_a_change_of_column_names(project):
    sold = {"logic": "sold.sql", "depends_on": "auto", "strategy": "replace", "partition_by": "day"}
    sold["ignore_changes"] = ["client"]
    tables = {"client": {"strategy": "replace"}, "sales": {"strategy": "replace", "partition_by": "day"}}
    project.write("sold.sql", "select day, city from sales, client")
    project.write("data/sales.csv", "day,n\n2026-01-01,1\n")
    project.tables("csv", **tables, sold=sold)
    for city in ("Bern", "Oslo"):
        project.write("data/client.csv", f"city\n{city}\n")
        project.build()

    (note,) = project.build(init=True)["lake.sold"].notes
    assert project.rows("lake.sold", "city") == [("Oslo",)]
    _, name, _, _, *arguments = shlex.split(note.partition("to get them back: ")[2])
    assert project.invoke(name, *arguments, "--yes").exit_code == 0
    project.tables("csv", **tables, sold=sold | {"column_names": "safe"})
    project.build()
    assert project.rows("lake.sold", "city") == [("Bern",)]


def test_a_rebuild_that_fails_claims_no_loss(history, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("pipetree_assets.table.transaction.Transaction.commit", full_disk)
    result = history.run(init=True).results["lake.client"]
    assert (result.status, result.rows_deleted, result.notes, cities(history)) == ("failed", 0, [], CITIES)


def test_on_a_terminal_it_lists_the_history_and_asks(history):
    def on_a_terminal(typed, *flags):
        ours, theirs = pty.openpty()
        os.write(ours, typed)
        try:
            line = history.command_line("run", "--init", *flags)
            return subprocess.run(line, stdin=theirs, capture_output=True, text=True, timeout=180)
        finally:
            os.close(ours)
            os.close(theirs)

    refused = on_a_terminal(b"n\n")
    assert re.search(r"lake.client +3 row\(s\), 2 of them closed versions\nGo ahead\?", refused.stderr)
    assert (refused.returncode, cities(history)) == (1, CITIES)
    unasked = on_a_terminal(b"n\n", "--yes")
    assert (unasked.returncode, cities(history)) == (0, [("Rome",)])


def test_under_init_a_table_sees_itself_empty(project):
    log = {"strategy": "append", "logic": "new.sql", "depends_on": "auto"}
    project.tables("csv", raw={"strategy": "replace"}, log=log)
    project.write("data/raw.csv", "at\n1\n2\n")
    project.write("new.sql", "select at from raw")
    project.build()
    project.write("new.sql", "select at from raw where at > (select coalesce(max(at), 0) from log)")
    assert project.build()["lake.log"].rows_inserted == 0
    project.build(init=True)
    assert project.rows("lake.log", "at") == [(1,), (2,)]


def test_a_changed_strategy_is_answered_with_the_command_that_keeps_history(history):
    history.tables("csv", client={"strategy": "scd1", "business_key": ["k"]})
    message = history.run().results["lake.client"].error_message
    assert re.search(r"Change it back, or run `pipetree migrate --select lake.client`", message)
    assert "--init" not in message


def test_no_message_advises_init_for_all_tables():
    advice = re.compile(r"(?:with|or|use|run) `?--init\b(?!:|`)( --select)?")
    sources = (path.read_text() for path in Path(pipetree_assets.__file__).parent.rglob("*.py"))
    assert {found for text in sources for found in advice.findall(text)} == {" --select"}


@pytest.mark.parametrize("mend", ["rollback", "init"])
def test_a_run_with_a_wrong_clock_is_noted_until_it_is_undone(history, monkeypatch, mend):
    class Ahead(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(days=400)

    history.write("data/client.csv", "k,city\n1,Wien\n")
    with monkeypatch.context() as patch:
        patch.setattr(clock, "datetime", Ahead)
        wrong = history.run().execution_id
    result = history.build()["lake.client"]
    assert result.up_to_date and "ahead of the clock" in result.notes[0]

    if mend == "rollback":
        assert history.invoke("rollback", wrong, "--yes").exit_code == 0
    notes = history.build(init=mend == "init")["lake.client"].notes + history.build()["lake.client"].notes
    assert not any("clock" in note for note in notes if "--init" not in note)
    assert max(history.rows("lake.client", "_valid_from"))[0] <= clock.to_stamp(datetime.now(UTC))
