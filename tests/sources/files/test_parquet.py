from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.files.reader import FileSourceReader
from tests.support.file_reads import rows_of


def extract(folder, path="in"):
    return FileSourceReader(folder.request("parquet", path)).read()


def test_plain_files_stay_in_place_until_they_change(folder):
    names = pa.array(["Ann"], pa.large_string())
    first = folder.write("in/1.parquet", pa.table({"id": [1], "name": names}))
    second = folder.write("in/2.parquet", pa.table({"name": ["Bo"]}))
    read = extract(folder)
    assert [file.path for file in read.data.files] == [first, second]
    assert read.data.schema == pa.schema({"id": pa.int64(), "name": pa.string()})
    read.verify()
    folder.write("in/2.parquet", pa.table({"name": ["Cy"]}))
    with pytest.raises(TransientError, match="2.parquet changed while it was being read"):
        read.verify()


@pytest.mark.parametrize(
    ("name", "second", "row"),
    [
        ("2.parquet", {"ID": [2]}, {"id": 2}),
        ("2.parquet", {"id": pa.array([2], pa.uint8())}, {"id": 2}),
        ("2.parquet", {"id": [2.5]}, {"id": 2.5}),
        ("2.parquet", {"id": [None]}, {"id": None}),
        ("2.parquet", {"id": pa.array([2]).dictionary_encode()}, {"id": 2}),
        ("2.pq", {"id": [2]}, {"id": 2}),
        ("shop=7/2.parquet", {"id": [2]}, {"id": 2, "shop": 7}),
    ],
)
def test_other_files_are_converted(folder, name, second, row):
    folder.write("in/1.parquet", pa.table({"id": [1]}))
    folder.write(f"in/{name}", pa.table(second))
    read = extract(folder)
    assert all("_staging" in file.url for file in read.data.files)
    assert rows_of(read).to_pylist() == [dict.fromkeys(row) | {"id": 1}, row]


def test_structs_are_matched_by_field_name(folder):
    folder.write("in/1.parquet", pa.table({"s": [{"a": 1}]}))
    folder.write("in/2.parquet", pa.table({"s": [{"b": "x", "a": 2}]}))
    assert rows_of(extract(folder))["s"].to_pylist() == [{"a": 1, "b": None}, {"a": 2, "b": "x"}]


def test_old_and_fine_timestamps(folder):
    last = datetime(9999, 12, 31, tzinfo=UTC)
    pq.write_table(pa.table({"at": [last]}), folder.write("in/1.parquet", b""), use_deprecated_int96_timestamps=True)
    folder.write("in/2.parquet", pa.table({"at": pa.array([1001], pa.timestamp("ns"))}))
    assert rows_of(extract(folder))["at"].to_pylist() == [last, datetime(1970, 1, 1, 0, 0, 0, 1, tzinfo=UTC)]
    assert "finer than a microsecond" in folder.notes[0]


def test_a_file_without_rows_still_gives_its_columns(folder):
    folder.write("in/1.parquet", pa.table({"id": pa.array([], pa.uint8())}))
    assert rows_of(extract(folder)).schema == pa.schema({"id": pa.int16()})


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([1], ["a"], "2.parquet: column `c` is string here, but int64"),
        ([Decimal("0.1")], [0.5], "no type holds both"),
        ([{"a": Decimal("0.1")}], [{"a": 0.5}], "no type holds both"),
        ([2**53 + 1], [0.5], "1.parquet: Column `c` can't be stored as double"),
    ],
)
def test_types_that_do_not_go_together(folder, first, second, message):
    folder.write("in/1.parquet", pa.table({"c": first}))
    folder.write("in/2.parquet", pa.table({"c": second}))
    with pytest.raises(SourceError, match=message):
        extract(folder)


@pytest.mark.parametrize("keep", [0, -5])
def test_a_cut_off_file_is_named(folder, keep):
    path = folder.write("in/1.parquet", pa.table({"id": [1]}))
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(SourceError, match="1.parquet is not a Parquet file, or is damaged or cut off"):
        extract(folder)
