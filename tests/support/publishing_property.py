"""Mixes failures, partial runs, kills, rollbacks, pins, erasures and `maintain`, and checks each published state.

A derived row spells out the rows that it was computed from, such as `((a3),b1)`, so any mix of versions shows.
"""

import random
import signal
from collections import Counter
from dataclasses import dataclass, field

from pipetree_assets import query
from tests.support.erasing import erase
from tests.support.kills import start_run

PARENTS = {"a": [], "b": [], "c": [], "lone": [], "dim": ["a"], "fact": ["dim", "b"], "side": ["a", "c"]}
SOURCES = [name for name, parents in PARENTS.items() if not parents]
EDGES = [(parent, child) for child, parents in PARENTS.items() for parent in parents]
STEPS = ["fail", "fail", "part", "part", "kill", "whole", "undo", "pin", "erase", "maintain"]


@dataclass
class History:
    """`systems` and the layer's `defaults` go into the pipeline file. `check` gets this history after each step."""

    project: object
    seed: int
    systems: dict = field(default_factory=dict)
    defaults: dict = field(default_factory=dict)
    check: object = lambda history: None

    def __post_init__(self):
        self.chance, self.seen, self.told = random.Random(self.seed), Counter(), []
        self.sources = {name: dict.fromkeys(range(1, 7), f"{name}0") for name in SOURCES}
        self.broken, self.unmended, self.pins = set(), set(), {}
        # The pairs of parent and child of which a run has selected only the parent.
        self.excused = set()
        # Each table's rows, as `{id: text}`.
        self.published = {}

    def play(self, rounds=1):
        for name in SOURCES:
            self._write_source(name)
        self._whole()
        for _ in range(rounds):
            for step in self.chance.sample(STEPS, len(STEPS)):
                getattr(self, f"_{step}")()
        self._whole()
        return self.seen

    def read(self, **options):
        sql = " union all ".join(f"select '{name}' as name, id, v from lake.{name}" for name in PARENTS)
        tables = {name: {} for name in PARENTS}
        for row in query(sql, self.project.config, **options).to_pylist():
            tables[row["name"]][row["id"]] = row["v"]
        return tables

    def _whole(self):
        self.broken = set()
        self._run(list(PARENTS))
        expected = dict(self.sources)
        for name in (name for name in PARENTS if name not in SOURCES):
            expected[name] = _computed(name, expected)
        assert self.published == expected, self.told

    def _fail(self):
        self.broken = {self.chance.choice(["fact", "fact", "dim", "side", "b"])}
        self._deliver(also="a")
        self._run(list(PARENTS))
        assert self.published["lone"] == self.sources["lone"], self.told

    def _part(self):
        self.broken = self.broken if self.chance.random() < 0.5 else set()
        self._deliver()
        self._run(self.chance.sample(list(PARENTS), self.chance.randint(1, 5)))

    def _kill(self):
        self._deliver(also="a")
        self.broken = set()
        self._declare()
        run = start_run(self.project, "pipetree_assets.orchestration.step.TableStep.succeed", self.chance.randint(4, 7))
        run.join(120)
        assert run.exitcode == -signal.SIGKILL
        self._expect("kill", self.published)

    def _undo(self):
        before, excused, unmended = self.published, set(self.excused), set(self.unmended)
        self.broken = self.broken if self.chance.random() < 0.5 else set()
        self._deliver(also="lone")
        self._command("rollback", self._run(list(PARENTS)).execution_id, "--yes")
        self.excused |= excused
        self.unmended = unmended
        self._expect("rollback", before)

    def _pin(self):
        name = f"pin{len(self.pins)}"
        self._command("pin", name)
        self.pins[name] = self.published

    def _erase(self):
        if len(self.sources["a"]) > 2:
            key = self.chance.choice(list(self.sources["a"]))
            erase(self.project, "--key", f"id={key}")
            self.sources = _without(self.sources, key)
            self.pins = {name: _without(tables, key) for name, tables in self.pins.items()}
            self._expect(f"erase {key}", _without(self.published, key))
            self._check_pins()

    def _maintain(self):
        self._command("maintain", "--retain-days", 0)
        self._expect("maintain", self.published)
        self._check_pins()

    def _run(self, selected):
        self._declare()
        digest = self.project.run(select=[f"lake.{name}" for name in selected])
        results = {name: digest.results[f"lake.{name}"] for name in selected}
        self.told.append({name: result.status for name, result in results.items()})
        assert {name for name, result in results.items() if result.status == "failed"} <= self.broken, digest
        for name, result in results.items():
            (self.unmended.discard if result.has_succeeded else self.unmended.add)(name)
        self.excused |= {(p, c) for p, c in EDGES if p in selected and c not in {*selected, *self.unmended}}
        if digest.succeeded and len(selected) == len(PARENTS):
            self.excused = set()
        self._observe(f"run of {selected}")
        self.seen["held back"] += self.published["a"] != dict(self.project.rows("lake.a", "id", "v"))
        return digest

    def _observe(self, step):
        self.told.append(step)
        self.published = self.read()
        for parent, child in EDGES:
            if (parent, child) not in self.excused:
                place = PARENTS[child].index(parent)
                taken = {key: _parts(text)[place] for key, text in self.published[child].items()}
                assert taken == self.published[parent], (parent, child, self.told)
                self.seen["compared"] += 1
        self.check(self)

    def _expect(self, step, tables):
        self._observe(step)
        assert self.published == tables, self.told

    def _check_pins(self):
        for name, tables in self.pins.items():
            assert self.read(as_of=name) == tables, (name, self.told)

    def _command(self, *arguments):
        done = self.project.invoke(*arguments)
        assert done.exit_code == 0, (done.output, self.told)

    def _deliver(self, also=None):
        for name in sorted({*self.chance.sample(SOURCES, self.chance.randint(0, 2)), *filter(None, [also])}):
            self.seen["deliveries"] += 1
            changed = {self.chance.choice(list(self.sources[name])): f"{name}{self.seen['deliveries']}"}
            self.sources[name] = self.sources[name] | changed
            self._write_source(name)

    def _write_source(self, name):
        self.project.write(f"data/{name}.parquet", [{"id": key, "v": v} for key, v in self.sources[name].items()])

    def _declare(self):
        tables = {}
        for name, parents in PARENTS.items():
            tables[name] = {"strategy": "scd1", "business_key": ["id"]} if name in ("a", "dim") else {}
            if parents:
                texts, joined = (
                    ", ".join(f"{p}.v" for p in parents),
                    "".join(f" join {p} using (id)" for p in parents[1:]),
                )
                sql = f"select id, concat('(', concat_ws(',', {texts}), ')') as v from {parents[0]}{joined}"
                self.project.write(f"{name}.sql", sql)
                tables[name] |= {"logic": f"{name}.sql", "depends_on": "auto", "all_rows": parents}
            else:
                tables[name] |= {"source": {"system": "files", "object": name}}
            if name in self.broken:
                tables[name]["checks"] = [{"name": "broken", "min_rows": 100}]
        tables["a"]["deletion_vectors"] = True
        systems = {"files": {"type": "parquet", "path": "data/{object}.parquet"}, **self.systems}
        layer = {"defaults": {"strategy": "replace", **self.defaults}, "tables": tables}
        self.project.pipeline({"systems": systems, "lake": layer})


def _computed(name, tables):
    first, *_ = parents = PARENTS[name]
    return {key: f"({','.join(tables[parent][key] for parent in parents)})" for key in tables[first]}


def _parts(text):
    return text[1:-1].split(",")


def _without(tables, key):
    return {name: {other: text for other, text in rows.items() if other != key} for name, rows in tables.items()}
