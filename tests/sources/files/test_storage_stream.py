import gzip
import hashlib
import json
import os
import shutil
import zlib

import pyarrow as pa
import pytest

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.dynamics.d365_export import d365_export_reader
from pipetree_assets.sources.dynamics.synapse_link import synapse_link_reader
from pipetree_assets.sources.files.storage_stream import StorageStreamReader
from tests.support.file_reads import Runs

CONTENT = {
    "csv": lambda n: f"id\n{n}\n",
    "json": lambda n: f'{{"id": {n}}}',
    "parquet": lambda n: pa.table({"id": [n]}),
}


@pytest.fixture
def runs(folder):
    return Runs(folder, StorageStreamReader, "storage_stream", "in", format="csv")


def ids(rows):
    return rows["id"].to_pylist()


@pytest.mark.parametrize("reader", [StorageStreamReader, synapse_link_reader, d365_export_reader])
@pytest.mark.parametrize("kind", CONTENT)
def test_each_file_is_read_once_however_late_it_lands(folder, reader, kind):
    runs = Runs(folder, reader, "storage_stream", "in", format=kind)
    folder.write(f"in/5.{kind}", CONTENT[kind](5))
    assert runs.reader().survey().fingerprint is None
    assert ids(runs.next()) == [5]
    assert runs.next() is None
    os.utime(folder.write(f"in/1.{kind}", CONTENT[kind](1)), (0, 0))
    folder.write(f"in/later/5.{kind}", CONTENT[kind](6))
    assert ids(runs.next()) == [1, 6]
    assert runs.next() is None
    assert folder.notes == []


def test_drafts_and_empty_files_wait(folder, runs):
    folder.write("in/1.csv", "")
    draft = folder.write("in/2.csv.tmp", "id\n2\n")
    assert runs.next() is None
    folder.write("in/1.csv", "id\n1\n")
    draft.rename(draft.with_suffix(""))
    assert ids(runs.next()) == [1, 2]
    assert folder.notes == []


@pytest.mark.parametrize("keep_time", [False, True])
def test_an_overwritten_file_is_new_and_noted(folder, runs, keep_time):
    before = folder.write("in/1.csv", "id\n1\n").stat()
    runs.next()
    os.utime(folder.write("in/1.csv", "id\n2\n"), ns=(0, before.st_mtime_ns + (not keep_time) * 10**9))
    assert ids(runs.next()) == [2]
    assert folder.notes == ["Overwritten since the last read, and read again: 1.csv."]


def test_a_file_that_is_restored_or_given_other_rights_is_not_new(folder, runs):
    first = folder.write("in/1.csv", "id\n1\n")
    runs.next()
    backup = shutil.copy2(first, folder.root / "backup")
    first.unlink()
    folder.write("in/2.csv", "id\n2\n")
    assert ids(runs.next()) == [2]
    shutil.copy2(backup, first)
    (folder.root / "in/2.csv").chmod(0o400)
    assert runs.next() is None


@pytest.mark.parametrize("init", [False, True])
def test_no_files_yet_is_nothing_new_with_a_note(folder, runs, init):
    assert runs.next(init=init) is None
    assert "No file matches" in folder.notes[0]


def test_a_file_that_grows_during_the_run_is_a_transient_failure(folder, runs):
    folder.write("in/1.csv", "id\n1\n")
    reader = runs.reader()
    reader.survey()
    folder.write("in/1.csv", "id\n1\n2\n")
    with pytest.raises(TransientError):
        reader.read()


def test_snapshot_is_refused(runs):
    with pytest.raises(SourceError, match="`snapshot: true` would delete every other key"):
        runs.next(table={"merge": {"snapshot": True}})


APPEND = {"strategy": "append"}
GROWING = {
    "1.csv": lambda ids: "id\n" + "".join(f"{n}\n" for n in ids),
    "unended.csv": lambda ids: "id\r\n" + "\r\n".join(map(str, ids)),
    "parts.csv.gz": lambda ids: b"".join(gzip.compress(f"{line}\n".encode(), mtime=0) for line in ["id", *ids]),
    "lines.json": lambda ids: "".join(f'{{"id": {n}}}\n' for n in ids),
    "array.json": lambda ids: json.dumps([{"id": n} for n in ids], indent=1),
}


@pytest.mark.parametrize("name", GROWING)
def test_a_file_that_has_grown_gives_only_its_new_rows(folder, small_blocks, name):
    runs = Runs(folder, StorageStreamReader, "storage_stream", "in", format=name.split(".")[1], table=APPEND)
    for start, end in [(0, 70), (70, 71), (71, 150)]:
        folder.write(f"in/{name}", GROWING[name](range(end)))
        assert ids(runs.next()) == list(range(start, end))
    folder.write(f"in/{name}", GROWING[name](range(150)))
    assert runs.next() is None


def test_a_last_row_that_was_read_in_part_is_other_content(folder, runs):
    folder.write("in/1.csv", "id\n12")
    runs.next()
    folder.write("in/1.csv", "id\n123\n4\n")
    with pytest.raises(SourceError, match="Overwritten with other content"):
        runs.next(table=APPEND)


def test_an_append_table_takes_no_row_twice_and_each_way_on_works(project):
    def run(**options):
        system = {"type": "storage_stream", "format": "csv", "path": "in"} | options
        table = {"source": {"system": "s", "object": "t"}} | APPEND
        project.pipeline({"systems": {"s": system}, "lake": {"tables": {"t": table}}})
        return project.run().results["lake.t"]

    for content in ("id\n1\n", "id\n1\n2\n", "id\n3\n"):
        project.write("in/a.csv", content)
        result = run()
    assert "give the file a new name, or set `overwritten: append`" in result.error_message
    run(overwritten="append")
    project.write("in/a.csv", "id\n4\n")
    (project.folder / "in/a.csv").rename(project.folder / "in/b.csv")
    run()
    assert project.rows("lake.t", "id") == [(1,), (2,), (3,), (4,)]


def test_an_entry_of_the_first_releases_still_knows_its_file(folder, runs):
    file = folder.write("in/1.csv", "id\n1\n")
    os.utime(file, (5, 5))
    version = hashlib.sha256(f"5 5.0 {zlib.crc32(file.read_bytes())}".encode()).hexdigest()[:12]
    runs.memory = {"files": {"1.csv": f"another stamp:{version}"}}
    assert runs.next() is None


def test_a_wider_path_makes_only_the_further_files_new(folder):
    narrow, wide = (
        Runs(folder, StorageStreamReader, "storage_stream", f"in/{year}/*.csv", format="csv", table=APPEND)
        for year in ("2026", "*")
    )
    folder.write("in/2026/a.csv", "id\n1\n")
    folder.write("in/2027/a.csv", "id\n2\n")
    narrow.next()
    wide.memory = narrow.memory
    assert ids(wide.next()) == [2]
    folder.write("in/2026/a.csv", "id\n1\n3\n")
    assert ids(wide.next()) == [3]
