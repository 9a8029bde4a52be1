"""Turns what PySpark raises into our own errors. Engines tell a lost link or file from a bad query only in words."""

import re
from collections.abc import Callable

from pipetree_assets.errors import EngineError, MissingFileError, PipetreeError, TransientError, looks_transient

_DETAIL = re.compile(r"\n\s*(JVM stacktrace:|at [\w$.]+\(|'?[A-Z]\w+ \[|[+:]- ).*", re.DOTALL)
_MISSING_FILE = re.compile("is missing|not found|not exist|no such file", re.IGNORECASE)
_OUT_OF_MEMORY = re.compile("Resources exhausted|Failed to allocate|Not enough memory")
CUT_SHORT = "The query panicked or was interrupted before its last row."
_TRACEBACK = "Traceback (most recent call last)"


def is_from_engine(error: BaseException) -> bool:
    return type(error).__module__.startswith(("pyspark", "py4j"))


def is_out_of_memory(error: BaseException) -> bool:
    """Whether a query of the embedded engine has met the memory limit."""
    return is_from_engine(error) and bool(_OUT_OF_MEMORY.search(str(error)))


def classify(error: Exception, advice: str | None, redact: Callable[[str], str]) -> PipetreeError:
    """Our error for an engine's, without its traceback or query plan. Users are still shown the engine's type."""
    # Redacted first: a secret that has been cut in two would no longer be found.
    message = _DETAIL.sub("", _root_cause(redact(str(error)).strip()))
    # A failed analysis or cast quotes the user's names and values, which may read like a lost connection.
    quotes_user = "Analysis" in type(error).__name__ or "CAST" in message.upper()
    kind: type[PipetreeError] = MissingFileError if _MISSING_FILE.search(message) else EngineError
    # On a busy machine the embedded engine now and then cuts short an answer that it gives at the next try.
    is_transient = CUT_SHORT in message or (looks_transient(message) and not quotes_user)
    classified = (TransientError if is_transient else kind)(message)
    classified.reported_as = type(error).__name__
    for note in filter(None, [*getattr(error, "__notes__", []), advice]):
        classified.add_note(note)
    return classified


def _root_cause(message: str) -> str:
    """A Python UDF's traceback ends with the error that matters; the JVM's begins with a line that says nothing."""
    if _TRACEBACK in message:
        own = _DETAIL.sub("", message.rpartition(_TRACEBACK)[2])
        return next((line for line in own.splitlines()[1:] if line and not line[0].isspace()), message)
    return re.sub(r"^An error occurred while calling \S+\n: ", "", message)
