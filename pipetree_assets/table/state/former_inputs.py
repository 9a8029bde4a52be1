"""A part of the ladder of formats: recognises the hashes that formats 1 and 2 stored in place of inputs.

A hash can't be taken apart, but it can be computed again from today's facts. If it comes out the same, the table or day
was built from those facts, and gets them as its inputs. Otherwise its logic stays unknown, and it is built again, as
the earlier release would have done. Only if that would restate all of a table's protected days does the run stop.
"""

import hashlib
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import combinations, islice, product
from typing import Any

from pipetree_assets.caching import cached_property
from pipetree_assets.config.model import Table
from pipetree_assets.graph.code_version import hash_of, keys_that_shape_rows
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.table.log.delta_log import plain_schema
from pipetree_assets.table.snapshot import Snapshot
from pipetree_assets.table.state.inputs import Inputs, ParentInput
from pipetree_assets.table.state.migrations import read_hints
from pipetree_assets.table.state.model import fingerprint

# This differs from every fingerprint and data version.
_ANOTHER = "?"
# These are all the combinations of six renames.
_MOST_GUESSES = 63


@dataclass(frozen=True)
class FormerHashes:
    graph: Graph
    table: Table
    stored: Snapshot
    parents: Mapping[str, Snapshot]

    def of_commit(self, now: Inputs, engines: Collection[str]) -> Inputs:
        """Gives the inputs of the table's last commit, with all that can be found out about them."""
        then = self.stored.state.inputs
        if then.logic:
            return then
        then = self._with_ids(then)
        if then.former_hash is None:
            return then
        if self.table.strategy.is_idempotent:
            return self._recognised(then, now, engines) or then
        code, _, variables = then.former_hash.partition(":")
        if any(code == version for version, _ in self.codes):
            return then.with_logic_of(now)
        is_same = variables == fingerprint(self.graph.pipeline.variables.described())
        values = now.variables if is_same else tuple((name, _ANOTHER) for name, _ in now.variables)
        return then.with_logic_of(Inputs(_ANOTHER, values))

    def of_hint(self, now: Inputs, engines: Collection[str]) -> Inputs | None:
        """Gives the inputs of an earlier release's last run, if that changed nothing."""
        return next(filter(None, (self._recognised(hint, now, engines) for hint in self._hints())), None)

    def is_of_listing(self, listing: str | None, engines: Collection[str]) -> bool:
        """Tells a sensor whether an earlier release has built the table from this listing."""
        versions = {fqn: parent.state.data_version for fqn, parent in self.parents.items()}
        hashes = [fingerprint(self.code_in_format_1, listing, versions), *self._hashes(listing, versions, engines)]
        taken = [then for then in [self.stored.state.inputs, *self._hints()] if then.is_conclusive]
        return any(self._stands_for(then, hashed) for then in taken for hashed in hashes)

    def listing_in_dagster(self, read_cursor: Callable[[str], str | None]) -> str | None:
        """Format 1 kept a table's last listing in the Dagster instance, and not in the state."""
        return read_cursor(f"pipetree/read/{self.stored.location.url}")

    @cached_property
    def codes(self) -> list[tuple[str, dict[str, str]]]:
        """Format 2 hashed the tables' names. A `renamed_from` may be years old, so any of them may be the new ones."""
        known = {parent.name for parent in self.stored.state.inputs.parents}
        tables = (self.graph.pipeline.tables[fqn] for fqn in [self.table.fqn, *self.parents] if fqn not in known)
        renames = [(table.fqn, table.renamed_from) for table in tables if table.renamed_from]
        some = (dict(chosen) for count in range(len(renames), 0, -1) for chosen in combinations(renames, count))
        code = self.graph.code(self.table.fqn)
        renamed = [(code.with_tables_named(names).version(), names) for names in islice(some, _MOST_GUESSES)]
        return [(code.version(), {}), *renamed]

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

    def _recognised(self, then: Inputs, now: Inputs, engines: Collection[str]) -> Inputs | None:
        # A table with a source stored no parents, so only their present versions can be tried.
        then = then._replace(parents=then.parents or now.parents)
        versions = {p.name: was.data_version for p in now.parents if (was := then.parent(p.id, p.name))}
        for hashed, engine in self._hashes(now.source, versions, engines).items():
            if self._stands_for(then, hashed):
                return then.with_logic_of(now)._replace(engine=engine, source=now.source)
        return None

    def _hashes(self, listing: str | None, versions: Mapping[str, str], engines: Collection[str]) -> dict[str, str]:
        """Gives each hash that format 2 may have made of these inputs, with the engine that it stands for."""
        found = {}
        for (code, names), engine in product(self.codes, engines):
            named = {names.get(fqn, fqn): version for fqn, version in versions.items()}
            found[fingerprint(code, listing, named, *filter(None, [engine]))] = engine
        return found

    def _stands_for(self, then: Inputs, hashed: str) -> bool:
        """A state had the hash itself. A hint was named after the hash and the state that it followed."""
        return then.former_hash in (hashed, fingerprint(self.stored.state_number, self.stored.outside_write, hashed))

    def _hints(self) -> list[Inputs]:
        return [] if self.stored.state.inputs.logic else list(map(self._with_ids, read_hints(self.stored.state_folder)))

    def _with_ids(self, then: Inputs) -> Inputs:
        return then._replace(parents=tuple(map(self._with_id, then.parents)))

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
