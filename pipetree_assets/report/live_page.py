"""`--live-html`: the graph's page, kept up to date while a run goes on."""

import logging
import os
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pipetree_assets.errors import UsageError
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.walking import reachable
from pipetree_assets.report.digest import format_days, format_error, format_rows
from pipetree_assets.report.page import NOT_SELECTED, VIEW, Card, Heading, render_page
from pipetree_assets.results import FAILED, RUNNING, SKIPPED, UPSTREAM_FAILED, WAITING, RunDigest, TableResult

# The page is rewritten at least this often. By that the browser tells a slow table from a run that was killed.
_HEARTBEAT_SECONDS = 5


class LivePage:
    """Rewrites the page as results come in, for at most a tenth of the time."""

    def __init__(self, path: str, graph: Graph, selected: Iterable[str], *, dry_run: bool = False) -> None:
        self._path, self._graph, self._dry_run = Path(path), graph, dry_run
        self._cards = dict.fromkeys(graph.pipeline.views, Card(VIEW, ["Computed whenever it is read."]))
        self._cards |= dict.fromkeys(graph.pipeline.runnable, Card(NOT_SELECTED))
        self._cards |= dict.fromkeys(selected, Card(WAITING))
        self._started = datetime.now(UTC)
        self._execution_id: int | None = None
        # How the run ended, in words.
        self._ending: str | None = None
        self._changed = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)

    def __enter__(self) -> Self:
        if os.path.isdir(self._path):
            raise UsageError(f"--live-html: {self._path} is a folder. Name a file, such as {self._path / 'run.html'}.")
        try:
            self._write(self._cards, None)
        except OSError as error:
            raise UsageError(f"--live-html: {self._path} can't be written: {error.strerror}.") from None
        self._writer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._ending is None:
            cut_short = {
                WAITING: Card(SKIPPED, notes=["the run ended before this table began"]),
                RUNNING: Card(FAILED, error="The run ended before this table did."),
            }
            self._cards = {fqn: cut_short.get(card.status, card) for fqn, card in self._cards.items()}
            self._ending = "ended early"
        self._changed.set()
        self._writer.join()

    def update(self, result: TableResult) -> None:
        self._execution_id = result._execution_id
        self._cards[result.table_fqn] = _card(result, self._dry_run)
        self._changed.set()

    def finish(self, digest: RunDigest) -> None:
        for fqn, result in digest.results.items():
            if self._cards[fqn].status != NOT_SELECTED:
                self.update(result)
        self._ending = "was interrupted" if digest.interrupted else "succeeded" if digest.succeeded else "failed"

    def _keep_writing(self) -> None:
        ending, has_warned = None, False
        while ending is None:
            self._changed.wait(_HEARTBEAT_SECONDS)
            self._changed.clear()
            ending, began = self._ending, time.monotonic()
            try:
                self._write(dict(self._cards), ending)
            except OSError as error:
                if not has_warned:
                    logging.getLogger("pipetree_assets").warning("%s could not be updated: %s", self._path, error)
                has_warned = True
            time.sleep(0 if ending else min(9 * (time.monotonic() - began), 2))

    def _write(self, cards: Mapping[str, Card], ending: str | None) -> None:
        """Replaces the file in one step, so that the browser never reads half of it."""
        page = render_page(self._graph, _with_causes(self._graph, cards), self._heading(cards, ending))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            draft.write_text(page, encoding="utf-8")
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)

    def _heading(self, cards: Mapping[str, Card], ending: str | None) -> Heading:
        failures = sum(card.status == FAILED for card in cards.values())
        outcome = ending or "is under way" + f", {failures} failed" * bool(failures)
        facts = [
            f"started {self._started:%Y-%m-%d %H:%M:%S} UTC",
            *[f"run {self._execution_id}"] * bool(self._execution_id),
        ]
        return Heading(
            f"{'Dry run' if self._dry_run else 'Run'} {outcome}",
            " · ".join(facts),
            banner="Dry run: nothing is written. The page shows what a real run would do." * self._dry_run,
            run=self._started.isoformat(),
            is_under_way=ending is None,
        )


def _with_causes(graph: Graph, cards: Mapping[str, Card]) -> dict[str, Card]:
    """Each blocked table names the failed ones that it waits for."""
    blocked = {fqn for fqn, card in cards.items() if card.status == UPSTREAM_FAILED}
    causes = defaultdict(list)
    for failed in sorted(fqn for fqn, card in cards.items() if card.status == FAILED):
        for fqn in reachable([failed], graph.awaited_by, within=blocked) & blocked:
            causes[fqn].append(failed)
    return {**cards, **{fqn: replace(cards[fqn], blocked_by=failed) for fqn, failed in causes.items()}}


def _card(result: TableResult, dry_run: bool) -> Card:
    details = []
    if result.attempts:
        details.append(f"attempts={result.attempts}" + f" {result.duration_ms}ms" * (result.status != RUNNING))
    if result.has_succeeded:
        details.append("up to date" if result.up_to_date else "would have " * dry_run + format_rows(result))
    if result.partitions:
        details.append(format_days(result.partitions))
    return Card(result.status, details, list(result.notes), format_error(result))
