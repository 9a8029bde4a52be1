"""Runs pipelines in processes that are killed. They are forked from one that has done the imports."""

import logging
import multiprocessing
import os
import pkgutil
import random
import signal
import sys
import time
from unittest.mock import patch

from pipetree_assets import run_pipeline
from pipetree_assets.cli import main
from tests.support import mixed, mixed_changes
from tests.support.project import Project

_FILE_SIZE = "PIPETREE_FILE_SIZE"
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        "tests.support.kills",
        "pipetree_assets.pipeline.reading",
        "pyspark.sql.connect.session",
        "pipetree_assets.engine.embedded",
    ]
)


def start_run(project, dies_after=None, call=1):
    """`dies_after`: the dotted path of a function. The process is killed when that call of it returns."""
    process = _processes.Process(target=_run, args=(project.config, dies_after, call, _file_size()))
    process.start()
    return process


def _file_size():
    """A forked process has the environment in which the first was started."""
    return {_FILE_SIZE: os.environ.get(_FILE_SIZE, "")}


def _run(config, dies_after, call, environment):
    logging.disable()
    os.environ |= environment
    if dies_after:
        path, _, name = dies_after.rpartition(".")
        owner = pkgutil.resolve_name(path)
        function, calls = getattr(owner, name), iter(range(1, 1000))

        def then_die(*arguments, **options):
            result = function(*arguments, **options)
            if next(calls) == call:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, then_die)
    sys.exit(run_pipeline(config).exit_code)


@patch.dict(os.environ, {_FILE_SIZE: "16kB"})
def soak(folder, kills, seed, report=lambda line: None):
    """Gives the contents of a warehouse whose runs were killed, and of one whose runs were not.

    Files hold a few rows each. Only the first warehouse has deletion vectors, in three rounds of every five.
    """
    chance = random.Random(seed)
    shaken, calm = Project(folder / "shaken"), Project(folder / "calm")
    killed = number = 0
    while killed < kills:
        for project in (shaken, calm):
            commands = mixed_changes.set_up(project, number, has_marks=project is shaken and number % 5 < 3)
            mixed.deliver(project, number, seed)
        for command in commands:
            killed += _shake_command(shaken, calm, (*command, "--yes"), chance)
        began = time.monotonic()
        _finish([start_run(calm)])
        duration = time.monotonic() - began
        for _ in range(chance.randint(2, 5)):
            runs = [start_run(shaken) for _ in range(chance.choice([1, 1, 2]))]
            for run in runs:
                run.join(chance.uniform(0.1, 0.7) * duration)
                run.kill()
                run.join()
                assert run.exitcode in (0, -signal.SIGKILL)
                killed += run.exitcode != 0
            for fqn in filter(shaken.exists, mixed.TABLES):
                shaken.arrow(fqn)
        _finish([start_run(shaken) for _ in range(1 + number % 2)])
        if number % 3 == 2:
            killed += _shake_command(shaken, calm, ("maintain", "--retain-days", 0), chance)
        number += 1
        report(f"round {number}: {killed} kill(s) so far")
    for fqn in ("lake.client", "lake.product"):
        keys = shaken.rows(fqn, "sk")
        assert len(set(keys)) == len(keys)
    return mixed_changes.contents(shaken, number - 1), mixed_changes.contents(calm, number - 1)


def _shake_command(shaken, calm, command, chance):
    """Kills the command a few times, and then lets it finish. Gives the number of kills."""

    def start(project):
        process = _processes.Process(target=_command, args=(project.command_line(*command)[3:], _file_size()))
        process.start()
        return process

    began = time.monotonic()
    _finish([start(calm)])
    duration, killed = time.monotonic() - began, 0
    for _ in range(3):
        process = start(shaken)
        process.join(chance.uniform(0.4, 1) * duration)
        process.kill()
        process.join()
        killed += process.exitcode == -signal.SIGKILL
    outcome = shaken.invoke(*command)
    assert outcome.exit_code == 0 or (command[0] == "drop" and "has no table" in outcome.stderr), outcome.output
    return killed


def _command(line, environment):
    os.environ |= environment
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    main(line)


def _finish(runs):
    for run in runs:
        run.join(300)
        run.kill()
        assert run.exitcode == 0
