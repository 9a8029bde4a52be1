import errno
import os
import threading

import pytest

from pipetree_assets.storage import LocalLocation


def test_a_disk_error_that_an_early_sync_meets_is_not_lost(tmp_path, monkeypatch):
    met = threading.Event()

    def failing_disk(descriptor):
        met.set()
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", failing_disk)
    with pytest.raises(OSError, match="Input/output error"), LocalLocation(tmp_path).syncing():
        met.wait(60)


def test_a_new_folder_is_flushed_with_its_files_and_its_name(tmp_path, monkeypatch):
    flushed, file = set(), LocalLocation(tmp_path / "v1/part.parquet")
    file.writer().close()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))

    LocalLocation(tmp_path / "v1").sync()

    assert flushed == {path.stat().st_ino for path in (file.path, tmp_path / "v1", tmp_path)}
