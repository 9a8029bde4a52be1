"""Calls `erase`, kills it, and looks for values in all that a warehouse stores."""

import io
import json
import shutil

import pyarrow.parquet as pq
import pytest

from pipetree_assets.storage import LocalLocation


def files_with(contents, *values):
    """`contents` has each file's bytes by its path. Parquet is searched decoded too, with its footer."""
    found = []
    for path, content in contents.items():
        text = content.decode("latin-1")
        if content.endswith(b"PAR1"):
            parquet = pq.ParquetFile(io.BytesIO(content))
            text += json.dumps([parquet.read().to_pylist(), parquet.metadata.to_dict()], default=str)
        found += [(str(path), value) for value in values if str(value) in f"{path} {text}"]
    return found


def erase(project, *arguments):
    done = project.invoke("erase", "--yes", *arguments)
    assert done.exit_code == 0, done.output
    return done.stdout


class Killed(BaseException):
    pass


def killed_and_repeated(project, built, monkeypatch, arguments, every):
    """Yields after an undisturbed erasure, and then after each repeat of one that was killed after so many writes."""
    steps_left = [10_000]

    def dying(function):
        def step(*given):
            steps_left[0] -= 1
            # Once dead, it cleans nothing up either.
            if steps_left[0] < 0:
                raise Killed
            return function(*given)

        return step

    for name in ("create", "delete", "writer"):
        monkeypatch.setattr(LocalLocation, name, dying(getattr(LocalLocation, name)))
    erase(project, *arguments)
    yield None
    for steps in range(0, 10_000 - steps_left[0], every):
        shutil.rmtree(project.warehouse)
        shutil.copytree(built.warehouse, project.warehouse)
        steps_left[0] = steps
        with pytest.raises(Killed):
            erase(project, *arguments)
        steps_left[0] = 10_000
        erase(project, *arguments)
        yield steps
