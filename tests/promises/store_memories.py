"""Stores a small warehouse with all that a table remembers, as the code in a folder writes it.

git archive COMMIT pipetree_assets | tar x -C FOLDER
python -m tests.promises.store_memories FOLDER LABEL
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.promises.store_warehouse import pack
from tests.support.project import Project

READER = """
import json

import pyarrow as pa


class Contacts:
    def read(self, ctx):
        (ctx.base_dir / "since.txt").write_text(str(ctx.since))
        rows = json.loads((ctx.base_dir / "contacts.json").read_text())
        yield pa.Table.from_pylist([row for row in rows if ctx.since is None or row["changed"] >= ctx.since])
"""
SYSTEMS = {
    "crm": {"type": "custom", "class": "remembering_reader.Contacts"},
    "files": {"type": "csv", "path": "{object}.csv"},
}
TABLES = {
    "contact": {
        "source": {"system": "crm", "object": "contact", "incremental": {"column": "changed"}},
        "strategy": "scd1",
        "business_key": ["id"],
        "surrogate_key": "sk",
    },
    "feed": {
        "source": {"system": "files", "object": "feed"},
        "strategy": "scd2",
        "business_key": ["id"],
        "merge": {"history": "sequence", "sequence_by": ["at"], "delete_when": "v = 'gone'"},
    },
}


def deliver(project, contacts, events):
    """Contact n was changed at time 10 n."""
    project.write("contacts.json", json.dumps([{"id": n, "changed": 10 * n} for n in range(1, contacts + 1)]))
    project.write("feed.csv", f"id,at,v\n{events}")


def store(project, release, label):
    def call(*arguments):
        environment = os.environ | {"PYTHONPATH": release, "PYTHONDONTWRITEBYTECODE": "1"}
        subprocess.run(project.command_line(*arguments), cwd=release, env=environment, check=True)

    def run(*arguments, **tables):
        project.pipeline({"systems": SYSTEMS, "lake": {"tables": TABLES | tables}})
        call("run", *arguments)
        return max(project.rows("_meta.pipeline_run_log", "_execution_id"))[0]

    def load_members(text, key, **columns):
        project.write("member.csv", text)
        table = {"source": {"system": "files", "object": "member"}, "strategy": "scd1", "business_key": [key]}
        checks = [{"name": "positive", "expect": "n > 0", "on_fail": "drop"}]
        run("--select", "member", member=table | {"columns": columns, "checks": checks})

    project.write("remembering_reader.py", READER)
    # Neither the repeat at time 5 nor the delete of a key without a row leaves a trace in the table.
    deliver(project, 1, "1,1,red\n1,5,red\n2,5,gone\n")
    run()
    deliver(project, 2, "3,1,kept\n")
    kept = run()
    deliver(project, 3, "1,4,undone\n")
    call("rollback", run(), "--yes")
    if (Path(release) / "pipetree_assets/cli/erase.py").exists():
        load_members("id,email,n\n1,ann@x,1\n2,bob@x,1\n3,cy@x,-1\n", "id", email={"pii": True})
        call("erase", "--key", "id=1", "--select", "member", "--yes")
        renamed = {"old_id": {"renamed_from": "id"}, "mail": {"renamed_from": "email", "pii": True}}
        load_members("old_id,mail,n\n2,bob@x,1\n", "old_id", **renamed)
        load_members("old_id,id,mail,n\n2,1,bob@x,1\n", "old_id", mail={"pii": True})
    pack(project, f"memories-{label}", {"the run before the rollback": kept})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store(Project(Path(scratch)), *sys.argv[1:])
