"""Turns any error into a type, a message without a traceback, and the answer to "try again?"."""

from collections.abc import Callable
from dataclasses import dataclass

from pipetree_assets.errors import PipetreeError, TransientError

_LONGEST_MESSAGE = 2000
_STORAGE_ADVICE = {
    "No space left on device": "Free some space, for example with `pipetree maintain`, and run again.",
    "Read-only file system": "Make the warehouse writable, or choose another with --warehouse.",
    "Permission denied": "Give this user access to that path.",
}


@dataclass(frozen=True)
class Failure:
    type: str
    message: str
    is_transient: bool


def describe(error: BaseException, redact: Callable[[str], str] = str) -> Failure:
    """`redact` comes first: a secret that has been cut in two would no longer be found."""
    name = getattr(error, "reported_as", None) or type(error).__name__
    message = redact(str(error)).strip()
    parts = [message[:_LONGEST_MESSAGE], *map(redact, getattr(error, "__notes__", []))]
    if not isinstance(error, PipetreeError) or error.reported_as:
        parts += [advice for sign, advice in _STORAGE_ADVICE.items() if sign in message]
    is_transient = isinstance(error, TransientError | ConnectionError | TimeoutError)
    return Failure(name, " ".join(filter(None, parts)) or name, is_transient)
