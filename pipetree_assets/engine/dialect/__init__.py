"""Makes Spark SQL and PySpark logic mean on the embedded engine (Sail) what they mean on Apache Spark.

SQL (`statements`, `queries`, `selects`, `from_clause`, `expressions`) and PySpark plans (`plans`) are both read into
typed `terms`, and each call passes through `rules`. What is not listed as `proven` is reported as one of the `doubts`.
The heavy modules are imported on first use.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from pipetree_assets.engine.dialect.doubts import GUARD_MESSAGE, OnDoubt, Refused, guarding
from pipetree_assets.engine.dialect.failures import explain_failure

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from pipetree_assets.engine.dialect.terms import Sail

__all__ = [
    "GUARD_MESSAGE",
    "SESSION_CONF",
    "OnDoubt",
    "Refused",
    "explain_failure",
    "guarding",
    "rewrite_expression",
    "rewrite_frame",
    "python_logic",
    "run_statement",
]

SESSION_CONF: dict[str, str] = {"spark.sql.ansi.enabled": "true"}


def run_statement(sql: Callable[[str], DataFrame], session: SparkSession, statement: str, doubt: OnDoubt) -> DataFrame:
    """Runs a query or a CREATE TEMP VIEW. `sql` is the session's unpatched `sql` method."""
    from pipetree_assets.engine.dialect import statements, terms

    return statements.run(terms.Sail(session, sql, doubt), statement)


def rewrite_expression(frame: DataFrame, expression: str, doubt: OnDoubt) -> str:
    """A user's SQL expression over the frame's columns, as Sail must be given it."""
    from pipetree_assets.engine.dialect.statements import rewritten_expression

    return rewritten_expression(_sail(frame.sparkSession, doubt), frame.schema, expression)


def python_logic(session: SparkSession, doubt: OnDoubt) -> AbstractContextManager[None]:
    """Rewrites every plan that Python logic sends while it runs: for actions, questions about schemas, and views."""
    from pipetree_assets.engine.dialect.plans import rewriting

    return rewriting(_sail(session, doubt))


def rewrite_frame(frame: DataFrame, doubt: OnDoubt) -> DataFrame:
    """The result of Python logic, as Sail must be given it. Call it after `python_logic` has ended."""
    from pipetree_assets.engine.dialect.plans import rewritten_frame

    return rewritten_frame(_sail(frame.sparkSession, doubt), frame)


def _sail(session: SparkSession, doubt: OnDoubt) -> Sail:
    from pipetree_assets.engine.dialect.terms import Sail

    return Sail(session, type(session).sql.__get__(session), doubt)
