"""Makes checks of dbt's generic and singular tests, with dbt's meaning for NULLs, severity and thresholds."""

import posixpath
import re
from typing import Any

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.manifest import Node, label
from pipetree_assets.commands.converting.queries import Queries
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sql.translation import Untranslatable
from pipetree_assets.commands.converting.variables import jinja_behind

_ANY_FAILURE = ("!=0", "<>0", ">0", ">=1")
_LONGEST_NAME = 60


class Checks:
    def __init__(self, draft: DraftProject, queries: Queries) -> None:
        self._draft, self._queries = draft, queries
        self._tests = draft.manifest.nodes("test")
        # The columns in which a NULL fails the table anyway.
        self._filled = {
            (self._subject(test), test.get("column_name"))
            for test in self._tests
            if self._kind(test) == "not_null"
            and self._levels(test) == {"fail": None}
            and not test["config"].get("where")
        }

    def convert(self) -> None:
        report = self._draft.report
        for test in self._tests:
            try:
                report.counts["Tests carried over" if self._convert(test) else "Tests of columns and types"] += 1
            except Untranslatable as fault:
                report.add(Topic.DECIDE, test["name"], f"This test is not carried over, as {fault}.")
            if test["unique_id"] in self._draft.manifest.failed:
                sentence = "This test failed in dbt's last run, and here it would keep its table from being built."
                report.add(Topic.DECIDE, test["name"], f"{sentence} Mend the data, or give it `on_fail: warn`.")

    def _convert(self, test: Node) -> bool:
        """Says whether the test is about rows."""
        tables, subject, levels = self._draft.parents_of(test), self._subject(test), self._levels(test)
        if not subject:
            raise Untranslatable("it reads no table")
        is_plain = list(levels.values()) == [None] and all(table.is_declared for table in tables)
        if self._kind(test) == "unique" and subject.keys.get("business_key") == [test.get("column_name")]:
            # The merge keeps one row for each key, and fails on two that differ.
            return True
        if is_plain and (keys := self._built_in(test, subject, tables)):
            self._add(subject, test, keys, *levels)
            return True
        is_singular = not test.get("test_metadata")
        translation = self._queries.translate(test, test["compiled_code"])
        if not translation.relations:
            self._guard_columns(test, subject)
            return False
        text = self._queries.file_for(test, translation, test["raw_code"] if is_singular else None).text
        # What a check reads is built before the table that has the check.
        owner = next(table for table in [subject, *tables] if not _is_upstream(table, of=tables))
        owner.checked_against += [table for table in tables if table is not owner]
        beside = posixpath.join(posixpath.dirname(owner.file), "checks", f"{subject.name}_{self._name(test)}.sql")
        for level, threshold in levels.items():
            sql = text if threshold is None else self._with_threshold(test, text, threshold)
            file = self._draft.add_file(self._draft.place_of(test) if is_singular else beside, sql)
            self._add(owner, test, {"sql": owner.path_to(file)}, level)
        return True

    def _guard_columns(self, test: Node, subject: DraftTable) -> None:
        """dbt answers a test such as `expect_column_to_exist` while it compiles, so that SQL could never fail here."""
        cause = "dbt answered it while compiling, so its SQL reads no table"
        if "get_columns_in_relation" not in jinja_behind(self._draft.manifest, test):
            raise Untranslatable(cause)
        if subject.is_view or "fail" not in self._levels(test):
            raise Untranslatable(f"{cause}. A `type` under `columns` takes its place")
        subject.keys["schema_policy"] = "fail"
        sentence = (
            "Its tests of columns and types are `schema_policy: fail`. That guards the columns of the first run, "
            "which `verify --against` compares, and also stops a new one."
        )
        self._draft.report.add(Topic.DIFFERS, label(subject.node), sentence)

    def _built_in(self, test: Node, subject: DraftTable, tables: list[DraftTable]) -> dict[str, Any] | None:
        """Gives a check that needs no file, where one has the test's meaning."""
        kind, column, where = self._kind(test), test.get("column_name"), test["config"].get("where")
        arguments = (test.get("test_metadata") or {}).get("kwargs", {})
        if not column or re.search(
            r"\{[{%]|\b(var|env_var)\(|(?i:\bselect\b)", f"{column}{where}{arguments.get('values')}"
        ):
            return None
        if kind == "not_null":
            return self._expect(test, subject, f"{column} is not null")
        if kind == "accepted_values" and isinstance(values := arguments.get("values"), list):
            listed = ", ".join(f"'{value}'" if arguments.get("quote", True) else str(value) for value in values)
            return self._expect(test, subject, f"{column} is null or {column} in ({listed})")
        if where or not column.isidentifier():
            return None
        # Two NULLs would fail `unique`, and dbt passes over them.
        if kind == "unique" and (subject, column) in self._filled:
            return {"unique": [column]}
        others, field = [table for table in tables if table is not subject], str(arguments.get("field"))
        is_stored = bool(others) and not others[0].is_view
        if kind == "relationships" and is_stored and field.isidentifier() and not _is_upstream(subject, of=others):
            subject.checked_against += others
            return {"references": {"table": others[0].short_name, "columns": {column: field}}}
        return None

    def _expect(self, test: Node, subject: DraftTable, condition: str) -> dict[str, Any] | None:
        if where := test["config"].get("where"):
            condition = f"not coalesce({where}, false) or {condition}"
        # An expression is not handed over to Spark, so one with a function in it is better off in a file.
        if re.search(r"\w\(", f"{where}{test['column_name']}") or not (relation := subject.node.get("relation_name")):
            return None
        translation = self._queries.translate(test, f"select {condition} from {relation}")
        text = re.sub(r"\bnot (\w+) is null", r"\1 is not null", translation.expression())
        return None if translation.doubts else {"expect": text}

    def _with_threshold(self, test: Node, text: str, threshold: str) -> str:
        config = test["config"]
        failures = self._queries.translate(test, f"select {config.get('fail_calc') or 'count(*)'}").expression()
        rows = f"(select * from faults limit {config['limit']})" if config.get("limit") else "faults"
        return (
            f"with faults as (\n\n{text.rstrip().rstrip(';')}\n\n)\n\n"
            f"select failures\nfrom (select {failures} as failures from {rows})\nwhere failures {threshold}\n"
        )

    def _add(self, table: DraftTable, test: Node, keys: dict[str, Any], level: str) -> None:
        name = self._draft.free_name(self._name(test), f"checks of {table.fqn}")
        table.keys.setdefault("checks", []).append(
            {"name": name, **keys, **({"on_fail": "warn"} if level == "warn" else {})}
        )

    def _subject(self, test: Node) -> DraftTable | None:
        tables = self._draft.parents_of(test)
        model = str((test.get("test_metadata") or {}).get("kwargs", {}).get("model"))
        # A test of a source is attached to no node.
        sources = (self._draft.manifest.section("sources").get(parent) for parent in test["depends_on"]["nodes"])
        named = [
            node["unique_id"] for node in sources if node and f"'{node['source_name']}', '{node['name']}'" in model
        ]
        return self._draft.read_as.get(test.get("attached_node") or next(iter(named), "")) or next(iter(tables), None)

    def _kind(self, test: Node) -> str | None:
        """Gives the name of one of dbt's own generic tests, unless the project has redefined it."""
        metadata = test.get("test_metadata") or {}
        is_redefined = any("test_" in macro["name"] for macro in self._draft.manifest.macros_behind(test))
        return None if metadata.get("namespace") or is_redefined else metadata.get("name")

    @staticmethod
    def _levels(test: Node) -> dict[str, str | None]:
        """Gives the threshold for each `on_fail`. None stands for any faulty row."""
        config = test["config"]
        counts_rows = (config.get("fail_calc") or "count(*)") == "count(*)"

        def threshold(key: str) -> str | None:
            written = str(config.get(key) or "!= 0").strip()
            return None if counts_rows and written.replace(" ", "") in _ANY_FAILURE else written

        fail, warn = threshold("error_if"), threshold("warn_if")
        if str(config.get("severity")).lower() == "warn":
            return {"warn": warn}
        return {"fail": fail} if fail in (None, warn) else {"fail": fail, "warn": warn}

    @staticmethod
    def _name(test: Node) -> str:
        """dbt's own name for a generic test repeats the table and all arguments."""
        metadata, name = test.get("test_metadata"), test["name"]
        if metadata and re.match(rf"({metadata.get('namespace')}_)?(source_)?{metadata['name']}_", name):
            name = f"{test.get('column_name') or ''}_{metadata['name']}"
        name = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:_LONGEST_NAME]
        return f"{name}_test" if name in ("", "freshness", "snapshot_guard", "schema_policy") else name


def _is_upstream(table: DraftTable, of: list[DraftTable]) -> bool:
    """Says whether any other of these tables is built after it."""
    pending = [other for other in of if other is not table]
    seen = set(pending)
    while pending:
        current = pending.pop()
        new = {*current.parents, *current.checked_against} - seen
        seen |= new
        pending += new
    return table in seen
