"""Sending a message must never hold a run up, or fail it."""

import queue
import threading
from collections.abc import Callable

DEADLINE_SECONDS = 28.0


def trouble_with(send: Callable[[], None]) -> str | None:
    """Returns what went wrong, if anything. It never raises, and returns by the deadline whatever hangs."""
    outcome: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def attempt() -> None:
        try:
            send()
            outcome.put(None)
        except BaseException as error:  # A user's secret resolver may even call `sys.exit`.
            outcome.put(f"{type(error).__name__}: {error}")

    try:
        threading.Thread(target=attempt, name="pipetree-message", daemon=True).start()
        return outcome.get(timeout=DEADLINE_SECONDS)
    except queue.Empty:
        return f"no answer within {DEADLINE_SECONDS:g} seconds"
    except RuntimeError as error:
        return str(error)
