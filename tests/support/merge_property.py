"""Runs random tables through the product, all in one pipeline, and compares every run with the model."""

import os
import re
from collections import Counter
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import dagster as dg
import pyarrow as pa

from pipetree_assets.graph.sql import quote
from tests.support.merge_model import ModelTable, Refusal, ranks
from tests.support.project import AUDIT, HISTORY
from tests.support.random_changes import change_some
from tests.support.random_tables import RandomTable
from tests.support.sensor import Sensor

COUNTS = [
    "rows_inserted",
    "rows_updated",
    "rows_deleted",
    "duplicates_dropped",
    "null_keys_dropped",
    "snapshot_deleted",
]
# Notes that the model knows nothing of. Each has an example of its own.
ADVICE = re.compile(
    r"^ignore_columns|^Delta forbids|^--init discarded|row\(s\) ignored: |event\(s\) c[ao]me |rename|is now `|erased"
    r"|deletion_vectors"
)
NOTES = {
    "duplicates_dropped": "{} duplicate row(s) dropped",
    "null_keys_dropped": "{} NULL-key row(s) dropped",
    "snapshot_deleted": "snapshot: {} key(s) not in the source were deleted",
}


def check_random_histories(project, seeds, history="arrival", runs=6, init_at=4, with_changes=False, file_size="8kB"):
    """One table for each seed, which fails in the same way when run alone. Gives the sums of counts and refusals.

    Files of 8 kB hold about three rows. Half of the tables have deletion vectors, and `maintain` comes midway.
    `with_changes` gives each table a child and a sensor, and changes it between the runs.
    """
    dagster = dg.instance_for_test(set_dagster_home=False) if with_changes else nullcontext()
    with patch.dict(os.environ, PIPETREE_FILE_SIZE=file_size), dagster as instance:
        watched = {
            f"t{seed}": _Watched(project, f"lake.t{seed}", RandomTable(seed, history), instance) for seed in seeds
        }
        return _check_histories(project, watched, runs, init_at, with_changes)


def _check_histories(project, watched, runs, init_at, with_changes):
    seen, faults = Counter(), []
    for run in range(runs):
        declare = partial(_declare, project, watched.values())
        seen += change_some(project, watched.values(), run, declare) if with_changes and run else Counter()
        batches = {name: table.random.next_batch() for name, table in watched.items()}
        for name, batch in batches.items():
            project.write(f"data/{name}.parquet", batch)
        declare(run)
        digest = project.run(init=run == init_at)
        for name, table in list(watched.items()):
            try:
                seen += table.check(batches[name], digest.results[table.fqn], run, init=run == init_at)
                seen += table.check_child(digest.results)
            except AssertionError as error:
                batch = batches[name]
                faults.append(
                    f"{name}, run {run}: {error}\n{table.random.declaration}\n{batch.schema.types}\n{batch.to_pylist()}"
                )
                del watched[name]
        if not watched:
            break
        if run == (runs - 1) // 2:
            done = project.invoke("maintain", "--engine", project.engine)
            assert done.exit_code == 0, done.output
            seen["compacted"] += done.output.count("compacted")
            for table in watched.values():
                table.version = project.version(table.fqn) if project.exists(table.fqn) else None
    assert not faults, "\n\n".join(faults)
    return seen


def _declare(project, watched, run, awaited=None):
    """Each run has a system of its own, so that `_source_system` shows which run stamped a row.

    The sensor waits for the files of the `awaited` table alone.
    """
    tables = {
        table.fqn.partition(".")[2]: {
            "source": {"system": f"s{run}", "object": table.source},
            **table.random.declaration,
            **({"tags": ["daily"]} if table is awaited else {}),
        }
        for table in watched
    }
    for table in (table for table in watched if table.copied):
        table.declared_copies = table.copied
        columns = ", ".join(f"{quote(name)} as {alias}" for alias, name in table.copied.items())
        project.write(f"{table.source}.sql", f"select {columns} from {table.fqn}")
        child = {"logic": f"{table.source}.sql", "depends_on": "auto", "strategy": "replace", "all_rows": [table.fqn]}
        tables[f"child_{table.source}"] = child
    systems = {f"s{run}": {"type": "parquet", "path": "data/{object}.parquet"}}
    project.pipeline({"systems": systems, "lake": {"tables": tables}})


def _require_equal(what, found, expected):
    assert found == expected, f"{what}: found {found}, expected {expected}"


class _Watched:
    def __init__(self, project, fqn, random, instance):
        self.project, self.fqn, self.random = project, fqn, random
        self.model = ModelTable(random.declaration)
        self.version, self.member = None, None
        # The number of the run behind each time, execution id and system.
        self.times, self.runs = {}, {None: None}
        self.surrogates = {}
        # For `random_changes`: the first name, whether a run has yet to rename a column, and whether the last worked.
        self.source, self.is_behind, self.is_current = fqn.partition(".")[2], False, False
        # The values of the business key's first column that were erased, and those that were masked.
        self.erased, self.masked = [], []
        self.sensor = instance and Sensor(project, instance)
        self.child, self.declared_copies = f"lake.child_{self.source}", {}

    @property
    def pii(self):
        return {name.lower() for name, keys in self.random.declaration.get("columns", {}).items() if keys.get("pii")}

    @property
    def copied(self):
        """The child's columns, each with the one that it copies. A table has a child once it is built."""
        if not (self.sensor and self.model.types):
            return {}
        changeable = {name.lower() for name in self.random.changeable if self.model.strategy != "replace"}
        others = sorted(self.model.filled & changeable)
        return {"ref": self.model.key[0]} | {f"copy{place}": name for place, name in enumerate(others)}

    def check_child(self, results):
        """After a run the child has just its parent's rows, however it was computed."""
        if not (self.is_current and self.child in results):
            return Counter()
        _require_equal("the child's error", results[self.child].error_message, None)
        parent, child = self.project.arrow(self.fqn), self.project.arrow(self.child)
        parent = parent.rename_columns([name.lower() for name in parent.column_names])
        found = Counter(ranks(row, self.declared_copies) for row in child.to_pylist())
        wanted = Counter(ranks(row, self.declared_copies.values()) for row in parent.to_pylist())
        _require_equal("the child's rows", found, wanted)
        return Counter(["child"])

    def check_erased(self):
        """Before any run, the erased keys have been followed into the child."""
        keys = {row["ref"] for row in self.project.rows(self.child)} if self.project.exists(self.child) else set()
        _require_equal(f"erased keys in {self.child}", keys & {*self.erased}, set())

    def _without_erased(self, batch):
        names = {name.lower(): name for name in batch.column_names}
        keys = batch[names[self.model.key[0]]].to_pylist()
        places = pa.array([None if key in self.masked else place for place, key in enumerate(keys)], pa.int64())
        columns = {name: batch[name].take(places) if low in self.pii else batch[name] for low, name in names.items()}
        return pa.table(columns).filter(pa.array([key not in self.erased for key in keys], pa.bool_()))

    def check(self, batch, result, run, init):
        version = self.project.version(self.fqn) if self.project.exists(self.fqn) else None
        self.is_current = result.error_type is None
        try:
            model = self.model.after(self._without_erased(batch), run, init)
        except Refusal as refusal:
            kind, *words = refusal.args
            _require_equal(f"error ({result.error_message})", result.error_type, kind)
            assert any(word in result.error_message.lower() for word in words), result.error_message
            _require_equal("version after a refusal", version, self.version)
            return Counter([kind])
        _require_equal("error", result.error_message, None)
        self.model, outcome = model, model.outcome
        self.runs |= {result["_execution_id"]: run, f"s{run}": run}
        self._check_table(run, starts_over=init or model.strategy == "replace")
        self._check_report(result, outcome)
        # An `append` table remembers each file, also an empty one.
        remembers = outcome.learned or model.strategy == "append"
        commits = result.rows_written or outcome.reshaped or remembers or self.is_behind
        self.is_behind = False
        _require_equal("version", version, 0 if self.version is None else self.version + bool(commits))
        self.version = version
        files = pa.table(self.project.delta(self.fqn).get_add_actions()).flatten()
        marks = files["deletion_vector.cardinality"] if "deletion_vector.cardinality" in files.column_names else []
        physical = Counter(several_files=len(files) > 1, marked=any(count.is_valid for count in marks))
        return outcome.counts + physical + Counter(no_commit=not commits, drift=len(outcome.drifted))

    def _check_report(self, result, outcome):
        _require_equal("counts", {name: result[name] for name in COUNTS}, {n: outcome.counts[n] for n in COUNTS})
        drifted = [change.split(": ", 1)[1].rpartition(" (")[0].lower() for change in result.schema_changes]
        _require_equal("drift", sorted(drifted), sorted(outcome.drifted))
        notes = [note.format(outcome.counts[name]) for name, note in NOTES.items() if outcome.counts[name]]
        notes += [f"schema: {change}" for change in result.schema_changes]
        notes += [f"the batch is empty, so all {result.rows_deleted} row(s) were removed"] * outcome.emptied
        reported = [note for note in result.notes if not ADVICE.search(note)]
        _require_equal("notes", sorted(reported), sorted(notes))

    def _check_table(self, run, starts_over):
        model, table = self.model, self.project.arrow(self.fqn)
        surrogate = [model.declaration["surrogate_key"]] if "surrogate_key" in model.declaration else []
        audit = AUDIT + HISTORY * (model.strategy == "scd2")
        _require_equal("columns", table.column_names, surrogate + [model.spelling[n] for n in model.types] + audit)
        table = table.rename_columns([name.lower() for name in table.column_names])
        _require_equal("types", {name: table[name].type for name in model.types}, model.types)
        rows = self._in_run_numbers(table.to_pylist(), run)
        columns, expected = [*model.types, *audit], list(model.rows)
        if model.has_member:
            written = next((row["_inserted_at"] for row in rows if row["_source_system"] is None), None)
            self.member = written if starts_over or self.member is None else self.member
            stamps = dict.fromkeys(["_inserted_at", "_updated_at", "_execution_id"], self.member)
            history = {"_valid_from": None if model.by_events else self.member, "_is_current": True}
            expected.append(model.member() | stamps | history)
        found, wanted = (Counter(ranks(row, columns) for row in side) for side in (rows, expected))
        extra = [row for row in rows if ranks(row, columns) in found - wanted]
        lacking = [row for row in expected if ranks(row, columns) in wanted - found]
        assert found == wanted, f"rows differ.\nFound: {extra}\nExpected: {lacking}"
        if surrogate:
            self._check_surrogates(rows, surrogate[0].lower())

    def _in_run_numbers(self, rows, run):
        columns = ["_inserted_at", "_updated_at", *([] if self.model.by_events else ["_valid_from", "_valid_to"])]
        if fresh := {row.get(name) for row in rows for name in columns} - {None, *self.times}:
            assert len(fresh) == 1 and min(fresh) > max(self.times, default=0), f"times: {fresh} after {self.times}"
            self.times[fresh.pop()] = run
        return [
            row
            | {name: self.times.get(row[name]) for name in columns if name in row}
            | {name: self.runs[row[name]] for name in ("_execution_id", "_source_system")}
            for row in rows
        ]

    def _check_surrogates(self, rows, column):
        highest = max(self.surrogates.values(), default=0)
        assert len({row[column] for row in rows}) == len(rows), f"a surrogate key repeats: {rows}"
        for row in rows:
            identity = ranks(row, [*self.model.identity, "_inserted_at"])
            if row["_source_system"] is None:
                _require_equal("the member's surrogate key", row[column], -1)
            elif identity in self.surrogates:
                _require_equal("a surrogate key", row[column], self.surrogates[identity])
            else:
                assert row[column] > highest, f"{row} has a surrogate key that is not above {highest}"
                self.surrogates[identity] = row[column]
