"""The child process: starts Apache Spark, and computes logic on it until the process that started it is gone."""

import os
import shutil
import signal
import socket
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any


def main(control: socket.socket, scratch: Path) -> None:
    """This thread only listens, so it notices the parent's end even while Spark starts or computes."""
    engine: Future[Any] = Future()
    try:
        # The first conversation is about the start, and each later one about a task.
        if first := _next_conversation(control):
            threading.Thread(target=_start, args=(first, engine, scratch), daemon=True).start()
        while parent := _next_conversation(control):
            threading.Thread(target=_serve, args=(parent, engine), daemon=True).start()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def _next_conversation(control: socket.socket) -> Connection | None:
    """Gives None once the parent has closed the socket, which the system does for a parent that is killed."""
    _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
    if not descriptors:
        return None
    os.set_inheritable(descriptors[0], False)
    return Connection(descriptors[0])


def _start(parent: Connection, engine: Future[Any], scratch: Path) -> None:
    with parent, suppress(BrokenPipeError):
        try:
            from pipetree_assets.logic.handover.on_spark import start

            engine.set_result(start(scratch, *parent.recv()))
        except Exception as error:
            parent.send(str(error) or type(error).__name__)
        else:
            parent.send(None)


def _serve(parent: Connection, engine: Future[Any]) -> None:
    from pipetree_assets.logic.handover.on_spark import serve

    with parent, suppress(EOFError, BrokenPipeError):
        serve(parent, engine.result())


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    main(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
