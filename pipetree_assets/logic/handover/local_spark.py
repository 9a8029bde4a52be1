"""Our end of the child process that holds Apache Spark. PySpark serves only one engine in a process."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from pipetree_assets.engine.java import missing_java
from pipetree_assets.errors import EngineError, PipetreeError
from pipetree_assets.logic.handover.messages import Failed, Rows, TableFiles, TableWanted, Task, ViewQuery

# These would lead the child to another Spark than the one that PySpark ships, such as the embedded engine.
_OTHER_SPARK = (
    *("SPARK_REMOTE", "SPARK_CONNECT_MODE_ENABLED", "SPARK_API_MODE", "SPARK_HOME", "SPARK_CONF_DIR"),
    *("HADOOP_CONF_DIR", "PYSPARK_GATEWAY_PORT", "PYSPARK_SUBMIT_ARGS"),
)
_INSTALL = "Install Java 17 or later"


class LocalSpark:
    """Starts on first use, and serves any number of threads."""

    def __init__(self, memory_limit: str | None) -> None:
        self._memory_limit = memory_limit
        # Taken now, before any logic has put the pipeline's folder in front.
        self._import_path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._starting, self._lock = threading.Lock(), threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._problem: str | None = None

    def start(self, verbose: bool = False) -> str | None:
        """Waits until Spark is ready. Gives the reason why it can't be, which ends with the fix."""
        with self._starting:
            if self._process is None and self._problem is None:
                missing = missing_java()
                self._problem = f"{missing}. {_INSTALL}" if missing else self._launch(verbose)
            return self._problem

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Gives a folder for the files of one task. It goes even if our process is killed."""
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def compute(
        self, task: Task, folder: Path, files_of: Callable[[str], TableFiles | ViewQuery | None]
    ) -> Rows | Failed:
        """The result's files are written to `folder`. `files_of` takes a table's name as the logic spells it."""
        with self._conversation() as child:
            child.send((task, folder))
            while isinstance(message := child.recv(), TableWanted):
                try:
                    child.send(files_of(message.name))
                except PipetreeError as error:
                    child.send(error)
            return message

    def close(self) -> None:
        """Ends Spark at once, from any thread. Tasks that are under way fail."""
        with self._lock:
            was_closed, self._is_closed = self._is_closed, True
            if self._process and not was_closed:
                # Java is in the child's process group, and the workers of UDFs end when Java does.
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()
                self._control.close()
                shutil.rmtree(self._scratch, ignore_errors=True)

    def _launch(self, verbose: bool) -> str | None:
        environment = {name: value for name, value in os.environ.items() if name not in _OTHER_SPARK}
        environment |= {"PYTHONPATH": self._import_path, "PYTHONUNBUFFERED": "1"}
        environment |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        with self._lock:
            if self._is_closed:
                raise _ended()
            self._scratch = tempfile.mkdtemp(prefix="pipetree-")
            self._control, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.child", str(theirs.fileno()), self._scratch],
                    env=environment | {"TMPDIR": self._scratch},
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    # What logic prints goes to standard error.
                    stdout=2,
                    start_new_session=True,
                )
        try:
            with self._conversation() as child:
                child.send((self._memory_limit, verbose))
                cause = child.recv()
        except EngineError:
            if self._is_closed:
                raise
            cause = "its process ended"
        return cause and f"it did not start ({cause}). {_INSTALL}, and set JAVA_HOME to it"

    @contextmanager
    def _conversation(self) -> Iterator[Connection]:
        """Opens a connection to the child, which gets the other end through the control socket."""
        ours, theirs = Pipe()
        try:
            with ours:
                with self._lock, theirs:
                    if self._is_closed:
                        raise _ended()
                    socket.send_fds(self._control, [b"."], [theirs.fileno()])
                yield ours
        except (EOFError, BrokenPipeError, ConnectionResetError):
            raise _ended() from None


def _ended() -> EngineError:
    return EngineError("The local Apache Spark has ended, perhaps for lack of memory. Lower --max-workers.")
