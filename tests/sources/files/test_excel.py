"""Workbooks, as a spreadsheet saves them."""

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial

import pyarrow as pa
import pytest

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.files.reader import FileSourceReader
from tests.support.server_reads import Reads
from tests.support.workbooks import ods_with_error, workbook, xls_with_error, xlsb_with_error


@pytest.fixture
def reads(tmp_path):
    return Reads(FileSourceReader, tmp_path)


@pytest.mark.parametrize("date_1904", [False, True])
def test_cells_keep_their_meaning_below_a_title_and_between_blank_rows(reads, tmp_path, date_1904):
    day, moment = "dd.mm.yyyy", "yyyy-mm-dd hh:mm"
    rows = [
        ["Sales of March"],
        [],
        ["id", "zip", "part", "day", "at", "opens", "took", "share", "paid", "note"],
        [1, "00501", (7, r"00\-000"), (date(2026, 3, 1), day), (datetime(2026, 3, 1), moment)]
        + [(time(8, 30), "h:mm"), (1.5, "[h]:mm"), ("=0.1+0.2", 0.1 + 0.2, None), True, 'a,"b"\nc'],
        [],
        [2, (2134, "00000"), "12-345", "2026-03-02", (datetime(2026, 3, 2, 12, 30), moment)]
        + [None, None, (0.5, "0%"), False, 12],
    ]
    system = workbook(tmp_path / "a.xlsx", rows, corner=(1, 2), date_1904=date_1904)

    assert reads(system, "sales").to_pydict() == {
        "id": [1, 2],
        "zip": ["00501", "02134"],
        "part": ["00-007", "12-345"],
        "day": [date(2026, 3, 1), date(2026, 3, 2)],
        "at": [datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 2, 12, 30, tzinfo=UTC)],
        "opens": ["08:30:00", None],
        "took": ["36:00:00", None],
        "share": [0.3, 0.5],
        "paid": [True, False],
        "note": ['a,"b"\nc', "12"],
    }
    assert "the header is in line 4. The title above it was left out" in reads.notes[0]


def test_an_error_cell_fails_the_table_unless_it_stands_for_no_value(reads, tmp_path):
    system = workbook(tmp_path / "a.xlsx", [["id", "v"], [1, 2], [2, ("=1/0", "#DIV/0!", None)]])
    with pytest.raises(SourceError, match=r"line 3: column `v` holds the error #DIV/0!.*null_values"):
        reads(system, "Sales")
    assert reads(system | {"null_values": ["#DIV/0!"]}, "Sales")["v"].to_pylist() == [2, None]
    assert reads.ids(system | {"skip_footer": 1}, "Sales") == [1]

    with pytest.raises(SourceError, match="line 2: column `v` has a formula without a result"):
        reads(workbook(tmp_path / "b.xlsx", [["id", "v"], [1, ("=1+1", "", None)]]), "Sales")


def test_a_number_is_never_taken_for_a_text_with_a_decimal_comma(reads, tmp_path):
    system = workbook(tmp_path / "a.xlsx", [["v"], [1.234], ["1,5"]])
    assert reads(system, "Sales")["v"].to_pylist() == [1.234, 1.5]
    assert reads(system | {"decimal": ","}, "Sales")["v"].to_pylist() == [1.234, 1.5]


def test_a_cell_that_is_merged_downwards_belongs_to_each_row(reads, tmp_path):
    rows = [["region", "id"], ["north", 1], [None, 2], [None, 3]]
    system = workbook(tmp_path / "a.xlsx", rows, merged=["A2:A3"])
    assert reads(system, "Sales")["region"].to_pylist() == ["north", "north", None]


def test_what_is_no_sheet_of_a_workbook_is_named(reads, tmp_path):
    system = workbook(tmp_path / "a.xlsx", [["id"], [1]])
    (tmp_path / "b.xlsx").write_text("id\n1\n")
    for keys, sheet, message in [
        (system, "Sale", "no sheet `Sale`.*Did you mean `Sales`"),
        (system, "Notes", "is empty"),
        (system | {"path": str(tmp_path / "b.xlsx")}, "Sales", "is no workbook"),
        (workbook(tmp_path / "c.xlsx", [["stray"]], corner=(1_000_000, 9_000)), "Sales", "50 million cells"),
    ]:
        with pytest.raises(SourceError, match=message):
            reads(keys, sheet)


def test_a_folder_of_workbooks_is_one_table_that_is_left_alone_until_one_changes(project):
    workbook(project.folder / "jan.xlsx", [["Id", "Price"], [1, 19.99]])
    workbook(project.folder / "feb.XLSX", [["price", "id"], [5, 2]])
    project.write("~$feb.xlsx", "a spreadsheet's lock file")
    table = {"source": {"system": "x", "object": "Sales"}, "strategy": "replace"}
    system = {"type": "excel", "path": "*.xlsx", "columns": {"price": "decimal(6,2)"}}
    project.pipeline({"systems": {"x": system}, "lake": {"tables": {"t": table}}})

    assert [project.build()["lake.t"].up_to_date for _ in range(2)] == [False, True]
    assert project.rows("lake.t", "id", "price") == [(1, Decimal("19.99")), (2, Decimal(5))]


def test_the_zeros_that_a_library_saves_for_formulas_are_no_results(reads, tmp_path):
    rows = [["a", "b"], [1, ("=A2-1", 0, None)]]
    with pytest.raises(SourceError, match="`b` has a formula without a result"):
        reads(workbook(tmp_path / "a.xlsx", rows), "Sales")
    assert reads(workbook(tmp_path / "b.xlsx", [*rows, [2, ("=A3-1", 1, None)]]), "Sales")["b"].to_pylist() == [0, 1]


@pytest.mark.parametrize("write", [xls_with_error, ods_with_error, xlsb_with_error])
def test_an_error_cell_is_found_in_every_format(reads, tmp_path, write):
    write(file := tmp_path / f"a.{write.__name__.split('_')[0]}")
    system = {"type": "excel", "path": str(file)}
    with pytest.raises(SourceError, match="line 3: column `v` holds the error #DIV/0!"):
        reads(system, "Sales")
    assert reads(system | {"null_values": ["#DIV/0!"]}, "Sales").to_pydict() == {"id": [1, 2], "v": [5, None]}


def test_rows_that_a_formula_marks_as_totals_are_left_out(reads, tmp_path):
    rows = [
        ["region", "amount", "so far"],
        ["north", 10, ("=SUM(B2:B2)", 10, None)],
        ["south", 20, ("=SUM(B2:B3)", 30, None)],
    ]
    rows += [["Norway", ("=SUM(B2:B3)", 30, None)], ["east", 5, 35], ["Mean", ("=SUBTOTAL(101,[amount])", 12, None)]]
    system = workbook(tmp_path / "a.xlsx", rows)
    for options in ({}, {"skip_footer": 1}):
        assert reads(system | options, "Sales")["amount"].to_pylist() == [10, 20, 5]
        assert "row 4 holds totals, and was left out" in reads.notes[0]
    assert len(reads(system | {"skip_footer": 0}, "Sales")) == 5


def test_a_row_with_a_sum_and_values_of_its_own_is_not_left_out_unasked(reads, tmp_path):
    rows = [["item", "kind", "n"], ["a", "in", 1], ["b", "in", 2], ["c", "transfer", ("=SUM(C2:C3)", 3, None)]]
    system = workbook(tmp_path / "a.xlsx", rows)
    with pytest.raises(SourceError, match=r"line 4: this row sums cells above it.*`skip_footer: 1`.*`skip_footer: 0`"):
        reads(system, "Sales")
    assert reads(system | {"skip_footer": 0}, "Sales")["n"].to_pylist() == [1, 2, 3]
    assert reads(system | {"skip_footer": 1}, "Sales")["n"].to_pylist() == [1, 2]


@pytest.mark.parametrize("cut", [4111111111111110, 8.94910123456789e18])
def test_an_id_that_a_sheet_has_cut_to_15_digits_fails(reads, tmp_path, cut):
    system = workbook(tmp_path / "a.xlsx", [["card", "micros", "round"], [cut, 1772323200123456, 2e15]])
    with pytest.raises(SourceError, match=r"line 2: column `card` .* set `columns: {card: double}`"):
        reads(system, "Sales")
    read = reads(system | {"columns": {"card": "double"}}, "Sales")
    assert read.to_pylist() == [{"card": cut, "micros": 1772323200123456, "round": 2 * 10**15}]


def test_text_cells_are_amounts_or_codes_and_formats_add_no_units(reads, tmp_path):
    rows = [
        ["amount", "price", "section", "lot", "ends", "scaled"],
        ["1.234,5", "1.10", "1.1", "2E3", (0.25, "h:mm"), (5, '0" x100"')],
        ["20,25", 1.1, "1.10", "12", (25 / 24, "h:mm"), (7, '00" kg"')],
        [1.234, "2.50", "2.1", "13", (1, "hh:mm:ss"), 9],
    ]
    assert reads(workbook(tmp_path / "a.xlsx", rows), "Sales").to_pydict() == {
        "amount": [1234.5, 20.25, 1.234],
        "price": [1.1, 1.1, 2.5],
        "section": ["1.1", "1.10", "2.1"],
        "lot": ["2E3", "12", "13"],
        "ends": ["06:00:00", "25:00:00", "24:00:00"],
        "scaled": [5, 7, 9],
    }


def test_a_whole_code_differs_from_its_fraction_and_a_time_keeps_its_sign(reads, tmp_path):
    system = workbook(tmp_path / "a.xlsx", [["code", "late"], ["1", (-1.5, "h:mm")], ["1.0", (0.5, "h:mm")]])
    assert reads(system, "Sales").to_pydict() == {"code": ["1", "1.0"], "late": ["-36:00:00", "12:00:00"]}


def test_a_stored_type_outweighs_a_better_reading(folder):
    workbook(folder.root / "a.xlsx", [["amount", "section"], ["1.234,5", "1.1"], [2.5, "1.10"]])
    read = folder.read("a.xlsx", "excel", entity="Sales", stored={"amount": pa.string(), "section": pa.float64()})
    assert read.to_pydict() == {"amount": ["1.234,5", "2.5"], "section": [1.1, 1.1]}


def test_a_merged_number_is_repeated_only_as_a_key_or_if_the_system_says_so(folder):
    workbook(
        folder.root / "a.xlsx", [["order", "item", "freight"], [1, "a", 50.5], [None, "b"]], merged=["A2:A3", "C2:C3"]
    )
    read = partial(folder.read, "a.xlsx", "excel", entity="Sales", table={"business_key": ["order", "item"]})
    with pytest.raises(SourceError, match="line 3: .*`merged: {freight: once}`.*`merged: {freight: repeat}`"):
        read()
    assert read(merged={"freight": "once"}).to_pydict() == {
        "order": [1, 1],
        "item": ["a", "b"],
        "freight": [50.5, None],
    }
    assert read(merged={"Freight": "repeat"})["freight"].to_pylist() == [50.5, 50.5]


@pytest.mark.parametrize(("date_1904", "serial"), [(False, 46082), (True, 44620)])
def test_serial_numbers_follow_the_workbooks_date_system(reads, tmp_path, date_1904, serial):
    system = workbook(tmp_path / "a.xlsx", [["day", "at"], [serial, serial + 0.5]], date_1904=date_1904)
    read = reads(system | {"columns": {"day": "date", "at": "timestamp"}}, "Sales")
    assert read.to_pylist() == [{"day": date(2026, 3, 1), "at": datetime(2026, 3, 1, 12, tzinfo=UTC)}]


def test_a_zip_whose_headers_disagree_on_a_time_is_read(reads, tmp_path):
    system = workbook(file := tmp_path / "a.xlsx", [["id"], [1]])
    file.write_bytes(
        re.sub(rb"(PK\x03\x04.{6})..", lambda found: found[1] + b"\x21\x08", file.read_bytes(), flags=re.DOTALL)
    )
    assert reads.ids(system, "Sales") == [1]
