import math
import random
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from pipetree_assets.errors import SourceError
from pipetree_assets.sources.base import TIMESTAMP

TEXT, BIGINT, DOUBLE, DATE = pa.string(), pa.int64(), pa.float64(), pa.date32()
DAY = date(2026, 4, 3)


def at(*time):
    return datetime(2026, 4, 3, *time, tzinfo=UTC)


def column(folder, values, stored=None, **options):
    content = "id,c\n" + "".join(f'{number},"{value}"\n' for number, value in enumerate(values))
    read = folder.load("a.csv", content, stored={"c": stored} if stored else {}, **options)["c"]
    return read.type, read.to_pylist()


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["true", "FALSE", ""], pa.bool_(), [True, False, None]),
        (["0", "1"], BIGINT, [0, 1]),
        (["-9223372036854775808", " ", "20260403"], BIGINT, [-(2**63), None, 20260403]),
        (["1", "6.25", "-1e-3", ".5", "-Infinity"], DOUBLE, [1, 6.25, -0.001, 0.5, -math.inf]),
        (["0.30000000000000004", "1.500000000000000000000"], DOUBLE, [0.1 + 0.2, 1.5]),
        (["2026-04-03", "2026/4/3", "3 Apr 2026", "03-APR-2026", "April 3, 2026"], DATE, [DAY] * 5),
        (["2026/04/03 9:15", "3 April 2026 10:15:01"], TIMESTAMP, [at(9, 15), at(10, 15, 1)]),
        (["2026-04-03", "2026-04-03 10:15"], TIMESTAMP, [at(), at(10, 15)]),
        (["2026-04-03T10:00:00+02:00", "2026-04-03 10:00:00"], TIMESTAMP, [at(8), at(10)]),
        (["2026-04-03T10:00:00.1234560Z", "2026-04-03 10:00:00 UTC"], TIMESTAMP, [at(10, 0, 0, 123456), at(10)]),
        (["9999-12-31 23:59:59"], TIMESTAMP, [datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)]),
        (["", ""], pa.null(), [None, None]),
    ],
)
def test_a_new_column_gets_the_type_of_its_values(folder, values, kind, expected):
    assert column(folder, values) == (kind, expected)
    assert folder.notes == []


@pytest.mark.parametrize(
    "values",
    [
        ["815", "0815"],
        ["01.5"],
        ["+4930123"],
        ["0x1F"],
        ["9223372036854775808"],
        ["9007199254740993", "0.5"],
        ["12345678901234567890.12"],
        ["1e999"],
        ["1e-999"],
        ["1", "true"],
        ["2026-02-31"],
        ["0000-01-01"],
        ["2026-04-03", "5"],
        ["1.2.3"],
        ["10.0.0.1"],
    ],
)
def test_what_a_type_would_change_stays_text(folder, values):
    assert column(folder, values) == (TEXT, values)
    assert folder.notes == []


@pytest.mark.parametrize(
    ("value", "option", "setting", "kind", "expected"),
    [
        ("03/04/2026", "date_format", "dd/MM/yyyy", DATE, DAY),
        ("4/3/26", "date_format", "%m/%d/%y", DATE, DAY),
        ("3-Apr-26", "date_format", "d-MMM-yy", DATE, DAY),
        ("03.04.2026 16:05", "timestamp_format", "dd.MM.yyyy HH:mm", TIMESTAMP, at(16, 5)),
        ("4/3/2026 4:05:09 PM", "timestamp_format", "M/d/yyyy h:mm:ss a", TIMESTAMP, at(16, 5, 9)),
        ("4/3/2026 12:05 am", "timestamp_format", "%m/%d/%Y %I:%M %p", TIMESTAMP, at(0, 5)),
        ("03/04/2026T02:00:00.5+02", "timestamp_format", "dd/MM/yyyy'T'HH:mm:ss.SX", TIMESTAMP, at(0, 0, 0, 500000)),
        ("1,234", "decimal", ",", DOUBLE, 1.234),
        ("1,234", "decimal", ".", BIGINT, 1234),
        ("-1,234", "decimal", ",", DOUBLE, -1.234),
        ("1 234", "decimal", ",", BIGINT, 1234),
    ],
)
def test_ambiguous_values_wait_for_their_option(folder, value, option, setting, kind, expected):
    assert column(folder, [value], TEXT) == column(folder, [value], columns={"c": "string"}) == (TEXT, [value])
    for stored in (None, kind):
        with pytest.raises(SourceError, match=f"a.csv, line 3: column `c` holds .*`{option}: ") as refusal:
            column(folder, ["", value], stored)
    offered = re.findall(f'`{option}: "(.*?)"`', str(refusal.value))
    assert (kind, [expected]) in [column(folder, [value], **{option: each}) for each in offered]
    for stored in (None, kind):
        assert column(folder, [value], stored, **{option: setting}) == (kind, [expected])


@pytest.mark.parametrize(
    ("value", "options"),
    [("31/02/2026", {"date_format": "dd/MM/yyyy"}), ("1.5", {"decimal": ","}), ("1,23", {"decimal": "."})],
)
def test_a_value_that_breaks_the_given_format_is_not_bent_to_it(folder, value, options):
    assert column(folder, [value], **options) == (TEXT, [value])
    assert f"`{value}`" in folder.notes[0]


def test_a_format_without_separators_goes_before_numbers(folder):
    rows = folder.load("a.csv", "id,day\n202611,20260403\n", date_format="yyyyMMdd")
    assert rows.to_pylist() == [{"id": 202611, "day": DAY}]


@pytest.mark.parametrize("values", [["1", "2", "about 3"], ["2026-04-03", "2026-04-04", "soon"]])
def test_the_value_that_makes_a_column_text_is_noted(folder, values):
    assert column(folder, values) == (TEXT, values)
    assert folder.notes == [f"Column `c` is text because of `{values[-1]}`."]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["$27.00", "$3.10", "-$1,200.50", "($4)"], DOUBLE, [27, 3.1, -1200.5, -4]),
        (["27 €", "-3 €"], BIGINT, [27, -3]),
        (["1.234,5\u00a0€", "+20,25"], DOUBLE, [1234.5, 20.25]),
        (["(7.75)", "20.25"], DOUBLE, [-7.75, 20.25]),
        (["7.75-", "20.25"], DOUBLE, [-7.75, 20.25]),
        (["−7.75", "１２．５"], DOUBLE, [-7.75, 12.5]),
        (["1\u00a0234\u00a0567\u00a0890", "5"], BIGINT, [1234567890, 5]),
        (["NA", "1", "n/a", "NULL", "\\N"], BIGINT, [None, 1, None, None, None]),
        (["2026-04-03", "N/A"], DATE, [DAY, None]),
        (["true", "None"], pa.bool_(), [True, None]),
    ],
)
def test_amounts_and_gaps_as_people_write_them(folder, values, kind, expected):
    assert column(folder, values) == column(folder, values, kind) == (kind, expected)
    assert column(folder, values, TEXT) == (TEXT, values)


@pytest.mark.parametrize("values", [["$5", "€5"], ["NA", "NA"], ["NA", "DE"], ["-", "-"], ["12%"], ["12-34-56"]])
def test_what_is_no_one_kind_of_number_stays_text(folder, values):
    assert column(folder, values) == (TEXT, values)


def test_a_key_is_never_an_amount_and_a_declared_number_may_be_one(folder):
    assert column(folder, ["(7)", "NA", "$7"], table={"business_key": ["c"]}) == (TEXT, ["(7)", "NA", "$7"])
    assert column(folder, ["($7.50)"], columns={"c": "decimal(4,2)"})[1] == [Decimal("-7.5")]
    with pytest.raises(SourceError, match="line 3: .* holds `€5`"):
        column(folder, ["$5", "€5"], columns={"c": "int"})


def test_serial_numbers_are_dates_where_a_date_is_expected(folder):
    assert column(folder, ["46115", "2026-04-03"], DATE) == (DATE, [DAY, DAY])
    assert column(folder, ["46115.25"], columns={"c": "timestamp"}) == (TIMESTAMP, [at(6)])
    assert column(folder, ["46115"]) == (BIGINT, [46115])
    assert column(folder, ["2026"], DATE) == (BIGINT, [2026])


def test_cut_digits_are_noted(folder):
    assert column(folder, ["2026-04-03T10:00:00.1234567"]) == (TIMESTAMP, [at(10, 0, 0, 123456)])
    assert "finer than a microsecond" in folder.notes[0]


@pytest.mark.parametrize(
    ("stored", "values", "kind", "expected"),
    [
        (TEXT, ["1", "2026-04-03"], TEXT, ["1", "2026-04-03"]),
        (DOUBLE, ["1"], DOUBLE, [1.0]),
        (pa.int16(), ["7"], pa.int16(), [7]),
        (pa.int16(), ["70000"], BIGINT, [70000]),
        (BIGINT, [""], BIGINT, [None]),
        (DATE, [], DATE, []),
        (BIGINT, ["6.25"], DOUBLE, [6.25]),
        (BIGINT, ["7", "six"], TEXT, ["7", "six"]),
        (BIGINT, ["0815"], TEXT, ["0815"]),
        (DOUBLE, ["0815"], TEXT, ["0815"]),
        (DOUBLE, ["9007199254740993"], BIGINT, [2**53 + 1]),
        (pa.float32(), ["0.5"], pa.float32(), [0.5]),
        (pa.float32(), ["0.123456789"], DOUBLE, [0.123456789]),
        (pa.decimal128(5, 2), ["1.5", "-2.250"], pa.decimal128(5, 2), [Decimal("1.5"), Decimal("-2.25")]),
        (pa.decimal128(5, 2), ["1.255"], DOUBLE, [1.255]),
        (pa.decimal128(5, 2), ["1000"], BIGINT, [1000]),
        (pa.decimal128(38, 10), [str(2**128 + 5)], TEXT, [str(2**128 + 5)]),
        (pa.decimal128(38, 30), ["340282367"], BIGINT, [340282367]),
        (TIMESTAMP, ["2026-04-03"], TIMESTAMP, [at()]),
        (DATE, ["2026-04-03 10:00"], TIMESTAMP, [at(10)]),
        (pa.bool_(), ["1"], BIGINT, [1]),
        (pa.list_(TEXT), ["a"], TEXT, ["a"]),
    ],
)
def test_a_stored_type_is_kept_if_every_value_fits_it_exactly(folder, stored, values, kind, expected):
    assert column(folder, values, stored) == (kind, expected)


def test_declared_types_overrule_stored_ones(folder):
    assert column(folder, ["7"], BIGINT, columns={"C": "string"}) == (TEXT, ["7"])
    assert column(folder, ["03", "+4", "5.0"], columns={"c": "INT"}) == (pa.int32(), [3, 4, 5])
    assert column(folder, ["1", "0"], columns={"c": "boolean"}) == (pa.bool_(), [True, False])
    assert column(folder, [""], columns={"c": "decimal(12, 2)"}) == (pa.decimal128(12, 2), [None])


def test_a_value_that_is_not_as_declared_fails_with_its_line(folder):
    folder.write("in/1.csv", "id,c\n1,2\n")
    folder.write("in/2.csv", 'id,c\n"1\n1",2\n\n,\n3,six\n')
    with pytest.raises(SourceError, match="2.csv, line 6: column `c` is declared as int, but holds `six`"):
        folder.read("in", "csv", columns={"c": "int"})


def test_a_misspelled_declared_column_is_noted(folder):
    folder.load("a.csv", "amount\n1\n", columns={"amuont": "double", "of_another_table": "int"})
    assert folder.notes == ["`columns` names `amuont`, which the files do not have. Did you mean `amount`?"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"c": "bigitn"}}, "Did you mean `bigint`"),
        ({"columns": {"c": "decimal(40,2)"}}, "up to 38 digits"),
        ({"date_format": "dd/mm/yyyy"}, "`MM` is the month"),
        ({"date_format": "DD/MM/YYYY"}, "`DD` in `DD/MM/YYYY` is not known"),
        ({"timestamp_format": "M/d/yyyy H:mm a"}, "`hh` together with `a`"),
        ({"delimiter": "||"}, "one ASCII character"),
        ({"encoding": "klingon"}, "`klingon` is unknown"),
        ({"skip_rows": -1}, "`skip_rows`"),
    ],
)
def test_wrong_options_are_named(folder, options, message):
    with pytest.raises(SourceError, match=f"System `shop` has a wrong option.*{message}"):
        column(folder, ["1"], **options)


@pytest.mark.parametrize("seed", range(20))
def test_the_result_does_not_depend_on_where_blocks_end(folder, monkeypatch, seed):
    chance = random.Random(seed)
    spellings = ["", " ", "1", "2.50", "007", "true", "2026-04-03", "2026-04-03 10:00", "9007199254740993", "x"]
    values = [value for value in [""] + chance.sample(spellings, 3) for _ in range(chance.choice([1, 70]))]
    stored = chance.choice([None, BIGINT, DOUBLE, DATE])
    whole = column(folder, values, stored)
    monkeypatch.setattr("pipetree_assets.sources.files.text.BLOCK", 100)
    assert column(folder, values, stored) == whole


@pytest.mark.parametrize("seed", range(30))
def test_the_spelling_that_is_found_does_not_depend_on_the_order_of_rows_or_on_blocks(folder, monkeypatch, seed):
    chance = random.Random(seed)
    numbers = ["7", "1.234", "1,234", "2.5", "2,5", "1,234.50", "1.234,50", "x", "NA", "(7)", "$7"]
    days = ["2026-04-03", "3/4/2026", "13/4/2026", "4/13/2026", "3/4/2026 9:30", "x"]
    values = [value for value in chance.sample(days if seed % 2 else numbers, 3) for _ in range(10)]
    stored = chance.choice([None, None, TIMESTAMP if seed % 2 else DOUBLE])

    def outcome(values):
        try:
            kind, read = column(folder, values, stored)
        except SourceError as error:
            return re.findall(r"`(\w+): ", str(error))
        return kind, dict(zip(values, read, strict=True))

    whole = outcome(values)
    monkeypatch.setattr("pipetree_assets.sources.files.text.BLOCK", 24)
    monkeypatch.setattr("pipetree_assets.sources.files.csv.rows._SAMPLE_LINES", 2)
    assert outcome(values[::-1]) == whole
