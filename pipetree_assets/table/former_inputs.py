"""A part of the ladder of formats: recognises the hashes that formats 1 and 2 stored in place of inputs.

A hash can't be taken apart, but it can be computed again from today's facts. If it comes out the same, the table or day
was built from those facts, and gets them as its inputs. Otherwise its logic stays unknown, and it is built again, as
the earlier release would have done.
"""

import hashlib
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pipetree_assets.config.model import Table
from pipetree_assets.graph.code_version import hash_of, keys_that_shape_rows
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.table.inputs import Inputs, ParentInput
from pipetree_assets.table.log.delta_log import plain_schema
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.model import fingerprint

# This differs from every fingerprint and data version.
_ANOTHER = "?"


@dataclass(frozen=True)
class FormerHashes:
    graph: Graph
    table: Table
    parents: Mapping[str, Snapshot]
    # The table's stored inputs.
    stored: Inputs

    def of_table(self, now: Inputs, engines: Collection[str]) -> Inputs:
        """Gives the stored inputs, with all that can be found out about them."""
        then = self.stored
        if then.logic:
            return then
        then = then._replace(parents=tuple(map(self._with_id, then.parents)))
        if then.former_hash is None:
            return then
        known = then._replace(logic=now.logic, variables=now.variables, former_hash=None)
        if not self.table.strategy.is_idempotent:
            code, _, variables = then.former_hash.partition(":")
            if any(code == version for version, _ in self.codes):
                return known
            is_same = variables == fingerprint(self.graph.pipeline.variables.described())
            values = now.variables if is_same else tuple((name, _ANOTHER) for name, _ in now.variables)
            return known._replace(logic=_ANOTHER, variables=values)
        # A table with a source stored no parents, so only their present versions can be tried.
        known = known._replace(parents=known.parents or now.parents)
        versions = {p.name: was.data_version for p in now.parents if (was := known.parent(p.id, p.name))}
        for code, names in self.codes:
            named = {names.get(fqn, fqn): version for fqn, version in versions.items()}
            for engine in engines:
                if then.former_hash == fingerprint(code, now.source, named, *filter(None, [engine])):
                    return known._replace(engine=engine, source=now.source)
        return then

    def is_of_listing(self, listing: str | None) -> bool:
        """Tells a sensor whether a table of format 1, which stored no listing, was built from this one."""
        versions = {fqn: parent.state.data_version for fqn, parent in self.parents.items()}
        hashed = self.stored.former_hash
        return hashed is not None and hashed == fingerprint(self.code_in_format_1, listing, versions)

    @cached_property
    def codes(self) -> list[tuple[str, dict[str, str]]]:
        """Format 2 hashed the tables' names. They are today's, or else those before the renames that came since."""
        code, known = self.graph.code(self.table.fqn), {parent.name for parent in self.stored.parents}
        tables = (self.graph.pipeline.tables[fqn] for fqn in [self.table.fqn, *self.parents] if fqn not in known)
        former = {table.fqn: table.renamed_from for table in tables if table.renamed_from}
        return [(code.version(), {}), *([(code.with_tables_named(former).version(), former)] if former else [])]

    @cached_property
    def code_in_format_1(self) -> str:
        """Format 1 hashed everything as it was written."""
        code = self.graph.code(self.table.fqn)
        sources = self.graph.modules[self.table.fqn].items()
        lines = {name: b"\n".join(source.removeprefix(BOM_UTF8).splitlines()) for name, source in sources}
        return hash_of(
            keys_that_shape_rows(code.table),
            code.system and [code.system.type, code.system.options],
            code.logic,
            code.parents_of_days(code.table),
            {name: hashlib.sha256(text).hexdigest() for name, text in lines.items()},
        )

    def _with_id(self, stored: ParentInput) -> ParentInput:
        for fqn, parent in self.parents.items():
            is_named = stored.name in (fqn, self.graph.pipeline.tables[fqn].renamed_from)
            if is_named or stored.data_version == parent.state.data_version:
                return stored._replace(id=parent.id)
        return stored


@dataclass(frozen=True)
class FormerDayHashes:
    """A day's hash was `followed inputs:engine:ignored parents`. Format 1 had only the first of these."""

    whole: FormerHashes
    # The parents that counted as read by the logic, and those of them that are aligned by day.
    read: set[str]
    aligned: Collection[str]

    def of_day(self, stored: Inputs, now: Inputs, versions_seen: Callable[[str], list[str]]) -> Inputs:
        followed, engine, ignored = [*(stored.former_hash or "").split(":"), "", ""][:3]
        passed_over = {parent.name for parent in now.parents if parent.epoch is not None}
        for shared, names in self._shared:
            seen = {fqn: versions_seen(fqn) for fqn in sorted(self.whole.parents, key=lambda n: names.get(n, n))}
            own = now.source or [seen[fqn] for fqn in seen if fqn in self.aligned and fqn not in passed_over]
            if followed != fingerprint(shared, own):
                continue
            if ignored == fingerprint(*(seen[fqn] for fqn in seen if fqn in passed_over))[:12]:
                return now._replace(engine=engine)
            parents = (p.at(_ANOTHER) if p.name in passed_over else p for p in now.parents)
            return now._replace(engine=engine, parents=tuple(parents))
        return stored

    @cached_property
    def _shared(self) -> list[tuple[str, dict[str, str]]]:
        """Lists the hashes that all days may have had in common, each with the tables' names that it was made of."""
        whole = self.whole
        parents = self._parents(whole.table.without_warnings(), plain_schema).items()
        found = [(fingerprint(code, {names.get(n, n): v for n, v in parents}), names) for code, names in whole.codes]
        return [*found, (fingerprint(whole.code_in_format_1, self._parents(whole.table, dict)), {})]

    def _parents(self, table: Table, shape: Callable[[Any], object]) -> dict[str, object]:
        found: dict[str, object] = {}
        for fqn in (self.read | table.references) & self.whole.parents.keys():
            parent = self.whole.parents[fqn]
            if fqn in table.ignore_changes:
                found[fqn] = parent.state.epoch
            elif fqn in self.aligned and fqn not in table.references:
                found[fqn] = shape(parent.schema)
            else:
                found[fqn] = parent.state.data_version
        return found
