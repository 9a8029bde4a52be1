"""Puts the declarations together as a file to include. A database's names and comments stay text in it."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from pipetree_assets.commands.connecting import connected, in_schemas
from pipetree_assets.commands.discovering.log_access import log_access
from pipetree_assets.commands.discovering.naming import layer_name, table_names, undeclared
from pipetree_assets.commands.discovering.proposal import Proposal, propose
from pipetree_assets.config.pipeline import System
from pipetree_assets.errors import SourceError
from pipetree_assets.pipeline.run import Run
from pipetree_assets.report.digest import one_line
from pipetree_assets.sources.databases.catalog import read_catalog
from pipetree_assets.sources.databases.catalog.model import DatabaseTable
from pipetree_assets.sources.databases.database import Database, SqlRelation

_PLAIN = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_WIDTH = 120


def discover(run: Run, system: System, schemas: Sequence[str]) -> list[str]:
    """Gives the lines of the file."""
    pipeline, layer = run.graph.pipeline, layer_name(system.name)
    staging = run.platform.scratch()
    with connected(run, system, staging) as database:
        catalog = read_catalog(database)
    found = in_schemas(catalog, schemas)
    new = {table.object for table in undeclared(pipeline, system.name, catalog)}
    tables = [table for table in found if table.object in new]
    remarks = [f"{system.name} has {len(found)} table(s) and view(s), of which the pipeline lacks {len(tables)}."]
    readable, empty = [], set()
    for table in tables:
        try:
            # A connection of its own holds this table's lock only for a moment.
            with connected(run, system, staging) as probe:
                empty |= set() if _has_rows(probe, table) else {table.object}
            readable.append(table)
        except SourceError as error:
            remarks.append(f"{table.object} is left out. {run.redact(str(error))}")
    if not readable:
        return list(_comments(remarks, ""))
    with log_access(database, remarks.append) as judge_log:
        proposals = [propose(system.name, table, judge_log, is_empty=table.object in empty) for table in readable]
    lines = [*_comments(remarks, ""), f"{_flow(layer)}:", "  tables:"]
    for name, proposal in zip(table_names(pipeline, layer, readable), proposals, strict=True):
        lines += _declaration(name, proposal)
    return lines


def _has_rows(database: Database, table: DatabaseTable) -> bool:
    """Raises what a run would, if the table can't be read. A view is not computed, and so seems empty."""
    relation = database.table(table.parts).where(*["1 = 0"] * table.is_view)
    probe = SqlRelation("(SELECT 1 AS one) probe", [database.count_of_rows])
    return bool(database.values(probe.where(f"EXISTS (SELECT 1 FROM {relation.sql})"))[0])


def _declaration(name: str, proposal: Proposal) -> Iterator[str]:
    yield from _comments(proposal.remarks, "    ")
    yield f"    {_flow(name)}:"
    for key, value in proposal.keys.items():
        if key == "columns":
            yield "      columns:"
            yield from (f"        {_flow(column)}: {_flow(keys)}" for column, keys in value.items())
        else:
            yield f"      {key}: {_flow(value)}"


def _comments(remarks: Sequence[str], indent: str) -> Iterator[str]:
    for remark in remarks:
        text = yaml.reader.Reader.NON_PRINTABLE.sub("", one_line(remark))
        lines = textwrap.wrap(text, _WIDTH - len(indent) - 2, break_long_words=False, break_on_hyphens=False)
        yield from (f"{indent}# {line}" for line in lines)


def _flow(value: Any) -> str:
    """Gives YAML on one line."""
    match value:
        case dict():
            return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(_flow, value)) + "]"
        case bool():
            return str(value).lower()
    if _PLAIN.fullmatch(value) and yaml.safe_load(value) == value:
        return value
    # Only double quotes can escape a line break or a control character.
    style = "'" if '"' in value and value.isprintable() else '"'
    return yaml.safe_dump(value, default_style=style, allow_unicode=True, width=math.inf).rstrip("\n")
