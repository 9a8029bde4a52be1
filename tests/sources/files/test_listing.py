from datetime import date

import pyarrow as pa
import pytest

from pipetree_assets.errors import SourceError, TransientError
from pipetree_assets.sources.files.reader import FileSourceReader
from tests.support.file_reads import rows_of

FILES = ["in/a1.csv", "in/a2.csv", "in/b.txt", "in/orders/x.csv", "in/orders/y/z.csv", "old [1]/é é.csv"]
HIDDEN = ["in/_SUCCESS", "in/.a.csv", "in/a3.csv.tmp", "in/~$a1.csv", "in/_temporary/a.csv", "in/orders/.x/a.csv"]
BY_DAY = {"partition_by": "day"}
FIRST, SECOND = date(2026, 3, 1), date(2026, 3, 2)


@pytest.mark.parametrize(
    ("path", "options", "expected"),
    [
        ("in", {}, FILES[:5]),
        ("./in/", {}, FILES[:5]),
        ("in/*", {}, FILES[:5]),
        ("in/**", {}, FILES[:5]),
        ("in/*.csv", {}, FILES[:2]),
        ("in/a?.csv", {}, FILES[:2]),
        ("in/a[2-9].csv", {}, FILES[1:2]),
        ("in/a[!2].csv", {}, FILES[:1]),
        ("in/{a1,b}.*", {}, [FILES[0], FILES[2]]),
        ("in/**/*.csv", {}, FILES[:2] + FILES[3:5]),
        ("*/{object}/*.csv", {}, FILES[3:4]),
        ("in/{object}", {}, FILES[3:5]),
        ("old [1]", {}, FILES[5:]),
        ("old [1]/*.csv", {}, FILES[5:]),
        ("in/.a.csv", {}, ["in/.a.csv"]),
        ("in/_temp*", {}, ["in/_temporary/a.csv"]),
        ("in/*.csv", {"pick": "latest"}, FILES[1:2]),
        ("in", {"pick": "latest"}, FILES[3:5]),
    ],
)
def test_which_files_a_path_names(folder, path, options, expected):
    for name in FILES + HIDDEN:
        folder.write(name, f"file\n{name}\n")
    assert folder.read(path, "csv", **options)["file"].to_pylist() == expected
    assert folder.read(f"{folder.root}/{path}", "csv", **options)["file"].to_pylist() == expected


@pytest.mark.parametrize("path", ["nowhere.csv", "in", "in/*.csv"])
def test_no_match_fails(folder, path):
    folder.write("in/_SUCCESS", "")
    folder.write("in/day=2026-03-01", "")
    with pytest.raises(SourceError, match="No file matches .*, the `path` of system `shop`"):
        folder.read(path, "csv")


@pytest.mark.parametrize("path", ["in", "in/*.parquet", "in/part-*", "in/*/*.parquet"])
def test_a_delta_table_is_not_read_as_its_files(folder, path):
    folder.write("in/_delta_log/0.json", "{}")
    folder.write("in/part-0.parquet", pa.table({"id": [1]}))
    with pytest.raises(SourceError, match="in is a Delta table"):
        folder.read(path, "parquet")


def test_folders_become_typed_columns(folder):
    folder.write("in/year=2026/city=K%C3%B6ln/shop=007/a.csv", "id,Year\n1,2026\n")
    folder.write("in/year=2027/city=__HIVE_DEFAULT_PARTITION__/shop=8/a.csv", "id\n2\n")
    assert folder.read("in", "csv").to_pylist() == [
        {"id": 1, "year": 2026, "city": "Köln", "shop": "007"},
        {"id": 2, "year": 2027, "city": None, "shop": "8"},
    ]


def test_a_file_that_contradicts_its_folder_fails(folder):
    folder.write("in/day=2026-03-01/a.csv", "id,day\n1,20260301\n2,20260302\n")
    with pytest.raises(SourceError, match="a.csv: the path says that `day` is `2026-03-01`, but a row says `20260302`"):
        folder.read("in", "csv", table=BY_DAY)


@pytest.mark.parametrize(
    ("path", "layout"),
    [
        ("in", "in/day={}/a.csv"),
        ("in/day={date}", "in/day={}/a.csv"),
        ("in/{date}/*.csv", "in/{}/a.csv"),
        ("in/{object}_{date}*.csv", "in/orders_{}_1200.csv"),
    ],
)
def test_days_come_from_the_listing_and_only_the_wanted_ones_are_read(folder, path, layout):
    def reader():
        return FileSourceReader(folder.request("csv", path, table=BY_DAY))

    folder.write(layout.format("2026-03-01"), 'id\n"broken')
    folder.write(layout.format("20260302"), "id\n2\n")
    before = reader().survey()
    assert list(before.days) == [FIRST, SECOND]
    assert rows_of(reader().read([SECOND])).to_pylist() == [{"id": 2, "day": SECOND}]
    assert reader().survey() == before

    folder.write(layout.format("2026-03-01"), "id\n1\n")
    after = reader().survey()
    assert after.fingerprint != before.fingerprint
    assert [after.days[day] == before.days[day] for day in (FIRST, SECOND)] == [False, True]


@pytest.mark.parametrize("table", [{}, BY_DAY | {"partition_expr": "to_date(at)"}])
def test_a_date_in_the_path_is_only_a_pattern_for_other_tables(folder, table):
    folder.write("in/20260301.csv", "id\n1\n")
    folder.write("in/backup.csv", "id\n2\n")
    reader = FileSourceReader(folder.request("csv", "in/{date}.csv", table=table))
    assert reader.survey().days is None
    assert rows_of(reader.read()).to_pylist() == [{"id": 1}]


@pytest.mark.parametrize(
    ("stray", "message"), [("day=2026-02-31/a.csv", "is no day for `day`"), ("a.csv", "is in no `day=<day>` folder")]
)
def test_a_file_without_a_day_fails(folder, stray, message):
    folder.write("in/day=2026-03-01/a.csv", "id\n1\n")
    folder.write(f"in/{stray}", "id\n1\n")
    with pytest.raises(SourceError, match=message):
        folder.read("in", "csv", table=BY_DAY)


@pytest.mark.parametrize("spelled", ["2026-3-2", "2026_03_02", "2026.03.02", "2026 03 02"])
@pytest.mark.parametrize("layout", ["in/orders_{}.csv", "in/{}/a.csv", "in/day={}/a.csv"])
def test_any_year_first_spelling_is_a_day(folder, layout, spelled):
    folder.write(layout.format("20260301"), "id\n1\n")
    folder.write(layout.format(spelled), "id\n2\n")
    rows = folder.read(layout.format("{date}"), "csv", table=BY_DAY).sort_by("id").to_pylist()
    assert rows == [{"id": 1, "day": FIRST}, {"id": 2, "day": SECOND}]


@pytest.mark.parametrize("spelled", ["02-03-2026", "2.3.2026", "02.03.26", "02032026"])
@pytest.mark.parametrize("options", [{"table": BY_DAY}, {"pick": "latest"}])
def test_a_day_that_does_not_start_with_its_year_fails(folder, spelled, options):
    folder.write("in/2026-03-01.csv", "id\n1\n")
    folder.write(f"in/{spelled}.csv", "id\n2\n")
    with pytest.raises(SourceError, match=f"`{spelled}` in the path is no day .* Write the year first"):
        folder.read("in/{date}.csv", "csv", **options)


def test_other_numbers_in_a_name_do_not_hide_its_day(folder):
    folder.write("in/shop_1234_1_2_2026-03-01.csv", "id\n1\n")
    assert folder.read("in/*{date}*.csv", "csv", table=BY_DAY).to_pylist() == [{"id": 1, "day": FIRST}]


def test_the_latest_day_is_picked_by_the_calendar(folder):
    for spelled in ("20260301", "2026-03-15", "2026-3-9"):
        folder.write(f"in/{spelled}.csv", f"file\nof {spelled}\n")
    assert folder.read("in/{date}.csv", "csv", pick="latest")["file"].to_pylist() == ["of 2026-03-15"]


def test_a_pattern_takes_its_ending_in_any_letter_case(folder):
    for number, name in enumerate(["a1.csv", "a2.CSV", "A3.csv"], 1):
        folder.write(f"in/{name}", f"id\n{number}\n")
    assert folder.read("in/a*.csv", "csv")["id"].to_pylist() == [1, 2]


def test_options_are_part_of_the_fingerprint(folder):
    folder.write("a.csv", "id\n1\n")
    surveys = [
        FileSourceReader(folder.request("csv", "a.csv", **options)).survey() for options in ({}, {"decimal": ","})
    ]
    assert surveys[0].fingerprint != surveys[1].fingerprint


@pytest.mark.parametrize(
    "change",
    [lambda path: path.write_text("id\n22\n"), lambda path: path.write_text('id\n"'), lambda path: path.unlink()],
)
def test_a_file_that_changes_after_the_listing_is_a_transient_failure(folder, change):
    path = folder.write("a.csv", "id\n1\n")
    reader = FileSourceReader(folder.request("csv", "a.csv"))
    reader.survey()
    change(path)
    with pytest.raises(TransientError, match="a.csv changed while it was being read"):
        reader.read()
