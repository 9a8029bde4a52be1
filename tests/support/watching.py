"""`pipetree run --watch` as a process of its own."""

import subprocess
import time
from contextlib import contextmanager


class Watched:
    def __init__(self, process, output):
        self.process, self._output = process, output

    @property
    def said(self):
        return self._output.read_text()

    def until(self, condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.said
            time.sleep(0.1)

    def until_it_says(self, text, times=1):
        self.until(lambda: self.said.count(text) >= times)

    def end(self, signal):
        self.process.send_signal(signal)
        return self.process.wait(120)


_PATIENT = """
import sys
from pipetree_assets.cli import start, watch
from pipetree_assets.orchestration import watcher
watch._GRACE_SECONDS, watcher.BUILDS_PER_PROCESS = 100, {}
print("a new process", file=sys.stderr)
start()
"""


@contextmanager
def watching(project, *arguments, builds_per_process=1000, is_patient=True):
    """A patient one lets its round finish after a signal, however busy the machine is."""
    line = project.command_line("run", "--watch", *arguments)
    if is_patient:
        line[1:3] = ["-c", _PATIENT.format(builds_per_process)]
    output = project.folder / "watch.log"
    with output.open("w") as stream, subprocess.Popen(line, stdout=stream, stderr=stream) as process:
        try:
            yield Watched(process, output)
        finally:
            process.kill()
