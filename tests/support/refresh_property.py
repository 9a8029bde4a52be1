"""Random queries over parents with a random history. Each child has a twin that is always computed whole."""

import os
import re
from collections import Counter
from random import Random
from unittest.mock import patch

import pyarrow as pa

from tests.support.random_queries import FORMS, random_query
from tests.support.shop import MIRROR, PARENT, lasting_rows

PARENTS = {
    "marked": PARENT | {"deletion_vectors": True},
    # It has rows twice, and NULL keys.
    "loose": {"strategy": "replace"},
    "history": {"strategy": "scd2", "business_key": ["id"], "merge": MIRROR},
}
STEPS = ("change", "skip", "change", "rollback", "column", "rename")


def check_random_refreshes(project, seed, forms=FORMS, steps=STEPS):
    """Each form gets one child. Gives how often children were computed in part and whole, also by step."""
    with patch.dict(os.environ, PIPETREE_FILE_SIZE="4kB"):
        world = _World(project, Random(seed), forms)
        world.run("first")
        for step in steps:
            getattr(world, step)()
            world.run(step)
    return world.seen


class _World:
    def __init__(self, project, chance, forms):
        self.project, self.chance, self.seen = project, chance, Counter()
        self.columns = {name: {"id": pa.int64(), "g": pa.int32(), "v": pa.int32()} for name in PARENTS}
        self.rows = {name: [self._row(key) for key in range(12)] for name in PARENTS}
        self.children = {}
        for number, form in enumerate(forms):
            earlier = chance.sample(list(self.children), min(len(self.children), 1))
            self.children[f"{form}{number}"] = self._child(f"{form}{number}", form, [*PARENTS, *earlier])
        self.parents = dict(PARENTS)
        self._declare()

    def change(self):
        for name in self.chance.sample(list(PARENTS), 2):
            rows = self.rows[name]
            self.chance.choice(rows)["g"] = self._group()
            self.chance.choice(rows)["v"] = self.chance.randrange(8)
            rows.remove(self.chance.choice(rows))
            unused = sorted({*range(15)} - {row["id"] for row in rows})
            rows.append(self._row(self.chance.choice([None, None, 3, 4] if name == "loose" else unused)))
            if name == "loose":
                rows.append(dict(self.chance.choice(rows)))

    def skip(self):
        """The children miss a run of their parents, and a compaction."""
        self.change()
        self._deliver()
        self.project.build(select=list(self.parents))
        done = self.project.invoke("maintain", "--select", ",".join(self.parents), "--engine", self.project.engine)
        assert done.exit_code == 0, done.output
        self.change()

    def rollback(self):
        """Undoes a run that the children have taken part in."""
        self.change()
        undone = self.run("change").execution_id
        done = self.project.invoke("rollback", undone, "--yes")
        assert done.exit_code == 0, done.output
        self.change()

    def column(self):
        self.columns[self.chance.choice(list(PARENTS))] |= {"v": pa.int64(), "added": pa.string()}
        self.change()

    def rename(self):
        """A parent gets another name, in its children's logic too. That is no reason to compute them whole."""
        old = self.chance.choice(list(self.parents))
        table, new = self.parents.pop(old), f"{old}_renamed"
        self.parents[new] = {"source": {"system": "files", "object": old}} | table | {"renamed_from": f"lake.{old}"}
        for child in self.children.values():
            file = self.project.folder / child["logic"]
            file.write_text(re.sub(rf"\bfrom {old}\b", f"from {new}", file.read_text()))
            child["all_rows"] = [new if name == old else name for name in child["all_rows"]]
        self._declare()
        self.change()

    def run(self, step):
        """Every query is valid, so no table may fail: a twin that fails alike would prove nothing."""
        self._deliver()
        digest = self.project.run()
        for name, table in self.children.items():
            child, twin = digest.results[f"lake.{name}"], digest.results[f"lake.{name}_twin"]
            query = (self.project.folder / table["logic"]).read_text()
            case = f"{name} after {step}: {child.refresh_reason}\n{table}\n{query}"
            assert child.has_succeeded and twin.has_succeeded, (child.error_message, twin.error_message, case)
            assert twin.refresh in ("full", None), case
            assert lasting_rows(self.project, child.table_fqn) == lasting_rows(self.project, twin.table_fqn), case
            if child.refresh and step != "first":
                assert "the logic or the table's keys" not in child.refresh_reason, case
                self.seen.update([child.refresh, (child.refresh, step), (child.refresh, table["strategy"])])
                self.seen["why", child.refresh_reason] += child.refresh == "full"
                self.seen["changed in part"] += child.refresh == "incremental" and child.rows_written > 0
        assert digest.succeeded, digest.results
        return digest

    def _declare(self):
        twins = {f"{name}_twin": child | {"refresh": "full"} for name, child in self.children.items()}
        self.project.tables(**self.parents, **self.children, **twins)

    def _child(self, name, form, tables):
        query, strategy = (
            random_query(self.chance, tables, form),
            self.chance.choice(["replace"] * 2 + ["scd1", "scd2"]),
        )
        table = {"logic": f"{name}.sql", "depends_on": "auto", "strategy": strategy}
        table["all_rows"] = [parent for parent in tables if re.search(rf"\bfrom {parent}\b", query)]
        if strategy != "replace":
            query = f"select id, min(g) as g, sum(v) as v from ({query}) where id is not null group by id"
            table |= {"business_key": ["id"], "merge": MIRROR}
        self.project.write(table["logic"], query)
        return table | {"deletion_vectors": self.chance.random() < 0.5}

    def _deliver(self):
        for name, rows in self.rows.items():
            self.project.write(f"data/{name}.parquet", pa.Table.from_pylist(rows, pa.schema(self.columns[name])))

    def _row(self, key):
        return {"id": key, "g": self._group(), "v": self.chance.randrange(8), "added": "new"}

    def _group(self):
        return self.chance.choice([None, *range(6)])
