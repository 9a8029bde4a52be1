"""`pipetree run --watch`: one round after another in this process, on one engine."""

import gc
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache

from pipetree_assets.orchestration.io_manager import io_manager_on
from pipetree_assets.orchestration.launch import CommandJob
from pipetree_assets.orchestration.project import Caller, Project
from pipetree_assets.orchestration.spark_session import open_platform
from pipetree_assets.pipeline.request import RunRequest
from pipetree_assets.pipeline.run import Run
from pipetree_assets.report.digest import one_line
from pipetree_assets.report.failures import describe
from pipetree_assets.results import RunDigest
from pipetree_assets.sources.registry import jars_for
from pipetree_assets.sources.secrets import Secrets
from pipetree_assets.table import clock
from pipetree_assets.targets.sending import send_to_targets
from pipetree_assets.watching.agenda import Agenda
from pipetree_assets.watching.edits import EditWatch
from pipetree_assets.watching.lookout import Lookout
from pipetree_assets.watching.rounds import Round

log = logging.getLogger("pipetree_assets")

# The embedded engine never frees some of what it takes to build a table.
BUILDS_PER_PROCESS = 2000
_SHORTEST_PAUSE_SECONDS = 0.1
# While nothing is new, the pause is this many times as long as the look.
_PAUSE_PER_LOOK = 10
_RELOAD_SECONDS = 5


class Watcher:
    def __init__(
        self,
        reload: Callable[[], RunRequest],
        agenda: Agenda,
        on_round: Callable[[RunDigest, Round], None],
        *,
        every: timedelta | None,
        retain_versions: int,
        verbose: bool,
    ) -> None:
        self.agenda = agenda
        # `stop` lets the round under way finish, and `cancel` cuts it short.
        self.stop, self.cancel = threading.Event(), threading.Event()
        self._reload, self._on_round = reload, on_round
        self._every, self._retain_versions, self._verbose = every, retain_versions, verbose
        began, self._request = time.time(), reload()
        self._edits = EditWatch(self._request.graph, began)
        # While the edited files can't be loaded: when that was last tried.
        self._broken_at: float | None = None
        self._is_down = False
        self._builds = 0
        self._job: CommandJob | None = None
        # A note that each round has is shown once.
        self._warn = lru_cache(1000)(lambda text: log.warning("%s", one_line(text)))
        self._open()

    def watch(self) -> None:
        """Returns once `stop` is set, or when it is time for a new process."""
        try:
            while not (self.stop.is_set() or self._is_worn_out):
                self._follow_edits()
                began, graph, watched = time.monotonic(), self._request.graph, self._request.steps
                chosen = self.agenda.next_round(graph, watched, self._lookout, time.time(), self._every)
                if self.stop.is_set():
                    return
                if chosen:
                    self._build(chosen)
                elif self.agenda.publishing.troubles and time.time() >= self.agenda.publishing.retry_at:
                    self._catch_up()
                else:
                    self.stop.wait(max(_SHORTEST_PAUSE_SECONDS, _PAUSE_PER_LOOK * min(time.monotonic() - began, 1)))
        finally:
            self._close()

    @property
    def _is_worn_out(self) -> bool:
        """A new process has to load the files, so it waits until they are right."""
        is_embedded = self._request.settings.engine == "embedded"
        return is_embedded and self._builds >= BUILDS_PER_PROCESS and self._follow_edits(at_once=True)

    def _build(self, chosen: list[str]) -> None:
        earlier, digest = replace(self.agenda.round, retain_versions=self._retain_versions), None
        try:
            digest = self._job_for(chosen).run(earlier)
        except Exception as error:
            self._alert("No round can be started", error, is_news=not self._is_down)
        self._is_down = digest is None
        self.agenda.note_results(self._request.graph, chosen, digest.results if digest else {}, time.time())
        # A round's plans refer to each other, and hold megabytes that the collector does not count.
        gc.collect()
        if not self._builds:
            # What the libraries have made so far lives to the end, and would make each collection slow.
            gc.freeze()
        self._builds += len(chosen)
        if digest:
            self.agenda.note_publishing(digest.unpublished, chosen, time.time())
            self._on_round(digest, earlier)
        if not (digest and digest.succeeded):
            # The engine may have lost its connection, or a secret may have been replaced.
            self._close()
            self._open()

    def _job_for(self, chosen: list[str]) -> CommandJob:
        if self._job is None or self._job.caller.request.steps != chosen:
            views = sorted({*chosen} & {*self._request.views})
            request = replace(self._request, selected=sorted({*chosen} - {*views}), views=views)
            caller = Caller(request, self._verbose, lambda result: None, self._warn, None, watching=self._run)
            self._job = CommandJob(Project(request.graph, caller=caller), caller, io_manager_on(self._run.platform))
        return self._job

    def _catch_up(self) -> None:
        """A target that comes back need not wait for the next change."""
        earlier, digest = self.agenda.round, RunDigest(clock.now(), {}, targets=send_to_targets(self._run))
        self.agenda.note_publishing(digest.unpublished, [], time.time())
        self._on_round(digest, earlier)

    def _open(self) -> None:
        graph, platform = self._request.graph, open_platform(self._request.settings)
        # The round that starts the engine may have only some of the tables.
        platform.need_jars(jars_for(graph.pipeline, self._request.selected))
        secrets = Secrets(redactor=platform.redact)
        self._run = Run(graph, platform, secrets, execution_id=0, waits_for_writers=True, cancelled=self.cancel)
        self._job = None
        self._lookout = Lookout(self._run, self._request.steps)
        for warning in self._request.warnings:
            self._warn(warning)

    def _close(self) -> None:
        # An engine that has lost its connection can't be closed either.
        with suppress(Exception):
            self._run.platform.close()

    def _follow_edits(self, *, at_once: bool = False) -> bool:
        """Takes the files as they are now if they are valid, and says whether they are."""
        if self._broken_at is None:
            if not (at_once or self._edits.have_ended()):
                return True
        # The fix may be a new file in a folder that is not looked at.
        elif time.monotonic() - self._broken_at < _RELOAD_SECONDS and not self._edits.have_ended():
            return False
        began = time.time()
        try:
            self._request = self._reload()
        except Exception as error:
            self._alert("The edited pipeline is not used until it is valid", error, is_news=self._broken_at is None)
            self._broken_at = time.monotonic()
            return False
        self._edits, self._broken_at = EditWatch(self._request.graph, began), None
        if not at_once:
            log.warning("The pipeline's files were edited, and have been loaded again.")
        self.agenda.retry_now()
        self._close()
        self._open()
        return True

    def _alert(self, what: str, error: Exception, *, is_news: bool) -> None:
        from pipetree_assets.orchestration.notifying import notify
        from pipetree_assets.report.mail import watch_mail

        cause, pipeline = describe(error, self._run.redact).message, self._request.graph.pipeline
        if is_news:
            log.error("%s: %s", what, one_line(cause))
            mail, key = watch_mail(pipeline.path.name, what, cause), f"{self._request.settings.warehouse} {clock.now()}"
            notify(mail, ["failure"], pipeline.notifications, self._run.secrets, key, self._warn)
