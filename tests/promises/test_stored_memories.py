"""What a release's tables remembered beside their rows still counts. `store_memories.py` tells their story."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from pipetree_assets.storage import LocalLocation
from pipetree_assets.table.warehouse import Warehouse
from tests.promises.store_memories import deliver

RELEASES = ["1", "2", "2-late", "3"]


def unpack(project, release):
    shutil.unpack_archive(Path(__file__).with_name(f"memories-{release}.tar.gz"), project.folder)
    return json.loads((project.folder / "expected.json").read_text())


def ids(project, fqn):
    stored = Warehouse(LocalLocation(project.warehouse)).open(fqn)
    return stored.id, stored.columns.ids


@pytest.mark.parametrize("release", RELEASES)
def test_watermarks_events_surrogate_keys_and_ids_carry_on_after_the_releases_rollback(project, release):
    unpack(project, release)
    before = ids(project, "lake.contact")
    deliver(project, 3, "1,3,blue\n2,1,green\n")

    project.build(select=["contact", "feed"])

    assert (project.folder / "since.txt").read_text() == "20"
    # The run that was undone had given out the key 3.
    assert project.rows("lake.contact", "id", "sk") == [(1, 1), (2, 2), (3, 4)]
    assert project.rows("lake.feed", "id", "_valid_from", "_valid_to", "v") == [
        (1, 1, 3, "red"),
        (1, 3, 5, "blue"),
        (1, 5, None, "red"),
        (2, 1, 5, "green"),
        (3, 1, None, "kept"),
    ]
    assert before[0] and ids(project, "lake.contact") == before


@pytest.mark.parametrize("release", RELEASES)
def test_a_rollback_reaches_past_the_releases_own_and_takes_the_watermark_along(project, release):
    run = unpack(project, release)["the run before the rollback"]

    assert project.invoke("rollback", run, "--yes").exit_code == 0

    assert project.rows("lake.feed", "id", "v") == [(1, "red")]
    project.build(select=["contact"])
    assert (project.folder / "since.txt").read_text() == "10"
    assert project.rows("lake.contact", "id", "sk") == [(1, 1), (2, 4), (3, 5)]


@pytest.mark.parametrize("release", RELEASES[1:])
def test_erased_keys_and_the_quarantine_follow_a_rename_that_has_left_the_file(project, release):
    unpack(project, release)
    assert "renamed_from" not in project.config.read_text()
    before = ids(project, "lake.member")
    project.write("member.csv", "old_id,id,mail,n\n1,9,ann@x,1\n2,1,bob@x,2\n4,3,di@x,-1\n")

    project.build(select=["member"])

    assert project.rows("lake.member", "old_id", "id", "n") == [(2, 1, 2)]
    assert project.rows("lake.member__quarantine", "old_id", "id", "mail") == [(3, None, "cy@x"), (4, 3, "di@x")]
    assert ids(project, "lake.member") == before


def test_a_quarantine_that_has_a_column_under_two_names_follows_its_next_rename(project):
    unpack(project, "2")
    # Format 2 added the new name as a column of its own, as this does.
    row = pa.table({"mail": ["gus@x"]})
    write_deltalake(project.warehouse / "lake/member__quarantine", row, mode="append", schema_mode="merge")
    project.write("member.csv", "old_id,id,mail,n\n4,3,di@x,-1\n")
    project.build(select=["member"])
    renamed = project.config.read_text().replace("mail:\n", "contact:\n          renamed_from: mail\n")
    project.config.write_text(renamed)
    project.write("member.csv", "old_id,id,contact,n\n5,4,ed@x,-1\n")

    project.build(select=["member"])

    assert project.rows("lake.member__quarantine", "contact") == [("cy@x",), ("di@x",), ("ed@x",), ("gus@x",)]
