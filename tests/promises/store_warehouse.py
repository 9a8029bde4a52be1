"""Stores two warehouses as this release writes them, one of them after changes. Run it once for each release:

python -m tests.promises.store_warehouse LABEL
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from pipetree_assets.table.state.model import FORMAT
from tests.support import mixed, mixed_changes
from tests.support.project import Project

# After it, the tables have been renamed, erased from and imported.
LAST_ROUND = 2


def as_json(project, *, is_changed=False):
    contents = mixed_changes.contents(project, LAST_ROUND) if is_changed else mixed.contents(project)
    return json.loads(json.dumps(contents, default=str))


def store_plain(folder):
    project = Project(folder / "project")
    mixed.set_up(project)
    expected = {}
    for number, name in enumerate(["before the last run", "stored"]):
        mixed.deliver(project, number)
        expected["last run"] = project.run().execution_id
        expected[name] = as_json(project)
    mixed.deliver(Project(project.folder / "next"), 2)
    pack(project, f"format-{FORMAT}-{sys.argv[1]}", expected | {"after the next run": as_json(carried_on(project))})


def store_changed(folder):
    project = Project(folder / "project")
    for number in range(LAST_ROUND + 1):
        commands = mixed_changes.set_up(project, number, has_marks=True)
        mixed.deliver(project, number)
        for command in commands:
            assert project.invoke(*command, "--yes").exit_code == 0
        project.build()
    following = Project(project.folder / "next")
    mixed.deliver(following, LAST_ROUND + 1)
    # A late day, with the erased key.
    following.write("dumps/2026-03-02.csv", [{"k": key, "v": 9} for key in range(5)])
    states = {"stored": project, "after the next run": carried_on(project)}
    expected = {name: as_json(state, is_changed=True) for name, state in states.items()}
    pack(project, f"changed-{FORMAT}-{sys.argv[1]}", expected)


def carried_on(project):
    later = Project(shutil.copytree(project.folder, project.folder.with_name("later")))
    shutil.copytree(later.folder / "next", later.folder, dirs_exist_ok=True)
    later.build()
    return later


def pack(project, name, expected):
    def without_owner(entry):
        entry.uname = entry.gname = ""
        return entry

    project.write("expected.json", json.dumps(expected))
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.gz"), "x:gz") as archive:
        archive.add(project.folder, ".", filter=without_owner)


if __name__ == "__main__":
    for store in (store_plain, store_changed):
        with tempfile.TemporaryDirectory() as scratch:
            store(Path(scratch))
