"""Runs one piece of logic on either engine, with the same tables."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from itertools import count

from pyspark.sql import DataFrame

from pipetree_assets.engine.dialect import OnDoubt
from pipetree_assets.errors import LogicError, TransientError
from pipetree_assets.logic.handover.inputs import Find, Input
from pipetree_assets.logic.handover.messages import DAY_FOLDER, Failed, Rows, TableFiles, Task, ViewQuery
from pipetree_assets.logic.platform import Platform
from pipetree_assets.logic.session import Found, LogicSession


@dataclass(frozen=True)
class Engines:
    """Runs one piece of logic on either engine. Results can be read until `cleanup` is closed."""

    platform: Platform
    task: Task
    find: Find
    cleanup: ExitStack
    # Of the tables that `on_own` has read, in lower case.
    columns_read: set[str] = field(default_factory=set)

    def on_own(self, on_doubt: OnDoubt) -> DataFrame:
        """Runs it on the platform's own engine. The rows are computed only when the frame is used."""
        engine = self.platform.engine
        session = self.cleanup.enter_context(engine.private_session())

        def rows_of(name: str) -> Found:
            if not isinstance(table := self.find(name), Input):
                return table
            self.columns_read.update(column["name"].lower() for column in table.view.schema["fields"])
            return table.fqn, table.scan.for_logic(engine, session)

        frame = LogicSession(engine, session, rows_of, on_doubt).run(self.task.logic, self.task.base_dir)
        return frame if self.task.limit is None else frame.limit(self.task.limit)

    def why_no_spark(self) -> str | None:
        """Starts the local Spark, or says why that is not possible and what to do."""
        return self.platform.local_spark.start(self.platform.verbose)

    def on_local_spark(self) -> Rows:
        """Call this once `why_no_spark` has given None."""
        spark = self.platform.local_spark
        folder, numbers = self.cleanup.enter_context(spark.folder()), count()

        @cache
        def files_of(name: str) -> TableFiles | ViewQuery | None:
            if not isinstance(table := self.find(name), Input):
                return table
            # The local Spark has no jars for Delta or an object store, so it gets plain files.
            place = folder / str(next(numbers))
            partition_by = table.scan.export(place, self.platform.engine, DAY_FOLDER)
            return TableFiles(table.fqn, place, table.view.schema, partition_by)

        answer = spark.compute(self.task, folder, files_of)
        if isinstance(answer, Failed):
            error = (TransientError if answer.is_transient else LogicError)(answer.message)
            error.reported_as = answer.type
            raise error
        return answer
