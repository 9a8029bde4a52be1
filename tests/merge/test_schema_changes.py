from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.merge_cases import Case, Load, columns, keyed

INT, LONG, DOUBLE, TEXT, DATE = pa.int32(), pa.int64(), pa.float64(), pa.string(), pa.date32()
TIME, MONEY = pa.timestamp("us", "UTC"), pa.decimal128(5, 2)
DAY, MIDNIGHT, NOON = date(2026, 3, 1), datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 1, 12, tzinfo=UTC)
A, AB = pa.struct({"a": INT}), pa.struct({"a": LONG, "b": TEXT})
PEOPLE = columns("k v", (1, "kim"), (2, "lee"))
TIERS = PEOPLE | {"tier": ["b", None]}

# The stored type and value, the batch's type and value, and the type that then holds both.
KEPT = {
    "byte_to_long": (pa.int8(), -128, LONG, 2**62, LONG),
    "float_to_double": (pa.float32(), 0.5, DOUBLE, 0.1, DOUBLE),
    "int_and_float": (INT, 2**24 + 1, pa.float32(), 0.5, DOUBLE),
    "long_too_long_for_double": (LONG, 2**53 + 1, DOUBLE, 7.0, LONG),
    "larger_decimal": (MONEY, Decimal("999.99"), pa.decimal128(4, 4), Decimal("0.0001"), pa.decimal128(7, 4)),
    "int_to_decimal": (INT, 2**31 - 1, MONEY, Decimal("0.25"), pa.decimal128(12, 2)),
    "double_into_decimal": (MONEY, 1, DOUBLE, 0.1, MONEY),
    "text_into_decimal": (MONEY, 1, TEXT, "10.5", MONEY),
    "text_into_double": (DOUBLE, 1, TEXT, "60", DOUBLE),
    "text_into_date": (DATE, DAY, TEXT, "2026-03-01", DATE),
    "boolean_into_text": (TEXT, "a", pa.bool_(), True, TEXT),
    "date_into_timestamp": (TIME, NOON, DATE, DAY, TIME),
    "midnight_into_date": (DATE, DAY, TIME, MIDNIGHT, DATE),
    "fields_by_name": (A, {"a": 1}, pa.struct({"b": TEXT, "A": LONG}), {"b": "x", "A": 2**40}, AB),
    "lacking_a_field": (AB, {"a": 1, "b": "x"}, A, {"a": 2}, AB),
    "structs_in_an_array": (pa.list_(A), [{"a": 1}, None], pa.list_(AB), [], pa.list_(AB)),
    "map": (pa.map_(INT, A), [(1, {"a": 1}), (2, None)], pa.map_(LONG, AB), [], pa.map_(LONG, AB)),
}
# The batch's values that read differently afterwards.
CONVERTED = {
    "double_into_decimal": Decimal("0.1"),
    "text_into_decimal": Decimal("10.5"),
    "text_into_double": 60,
    "text_into_date": DAY,
    "boolean_into_text": "true",
    "date_into_timestamp": MIDNIGHT,
    "midnight_into_date": DAY,
    "long_too_long_for_double": 7,
    "fields_by_name": {"a": 2**40, "b": "x"},
}
# The same pairs, and the value that the error must name.
LOST = {
    "long_and_fraction": (LONG, 2**53 + 1, DOUBLE, 0.5, "0.5"),
    "long_into_double": (DOUBLE, 0.5, LONG, 2**53 + 1, "9007199254740993"),
    "highest_long_into_double": (DOUBLE, 0.5, LONG, 2**63 - 1, "9223372036854775807"),
    "double_into_decimal": (MONEY, 1, DOUBLE, 0.125, "0.125"),
    "decimals_past_38_digits": (pa.decimal128(38, 0), 10**37, MONEY, Decimal("0.25"), "0.25"),
    "leading_zero": (LONG, 1, TEXT, "0815", "0815"),
    "text_into_decimal": (MONEY, 1, TEXT, "1.005", "1.005"),
    "noon_into_date": (DATE, DAY, TIME, NOON, "12:00"),
    "number_into_boolean": (pa.bool_(), True, INT, 2, "2"),
    "array_into_text": (TEXT, "a", pa.list_(INT), [1], "[1]"),
    "text_in_an_array": (pa.list_(INT), [1], pa.list_(TEXT), ["1", "x"], '["1","x"]'),
}


def every_conversion():
    """One column for each, with NULLs, which must stay NULL. The stored rows must still equal their old batch."""
    first, second, after = {"k": [1, 2]}, {"k": [3, 4]}, {"k": [1, 2, 3, 4]}
    for name, (stored_type, stored, batch_type, value, kind) in KEPT.items():
        first[name], second[name] = pa.array([stored, None], stored_type), pa.array([value, None], batch_type)
        after[name] = pa.array([stored, None, CONVERTED.get(name, value), None], kind).to_pylist()
    rows, types = list(zip(*after.values(), strict=True)), {name: case[-1] for name, case in KEPT.items()}
    return Case(keyed("scd2"), Load(first), Load(second, rows, types=types), Load(first, commits=False))


def lost(stored_type, stored, batch_type, value, shown, policy="evolve"):
    return Case(
        keyed("append", schema_policy=policy),
        Load({"k": [1], "v": pa.array([stored], stored_type)}),
        Load({"k": [2, 3], "v": pa.array([None, value], batch_type)}, fails=("SchemaError", "`v`", shown)),
    )


CASES = {f"refuses_{name}": lost(*case) for name, case in LOST.items()}
CASES |= {
    "every_conversion": every_conversion(),
    "ignore_does_not_widen": lost(INT, 1, LONG, 2**40, str(2**40), "ignore"),
    "ignore_drops_no_struct_field": lost(A, {"a": 1}, AB, {"a": 1, "b": "x"}, '"b":"x"', "ignore"),
    "fraction_then_word": Case(
        keyed("scd2"),
        Load({"k": [1], "v": [6]}),
        Load(
            {"k": [2], "v": [6.25]}, [(1, 6), (2, 6.25)], reports={"notes": ["schema: retyped: v (bigint -> double)"]}
        ),
        Load({"k": [3], "v": ["six"]}, fails=("SchemaError", "`v`", "double", "string", "`six`")),
    ),
    "added_column": Case(
        keyed("scd2"),
        Load(PEOPLE),
        Load(TIERS, [(1, "kim", "b"), (2, "lee", None)], reports={"notes": ["schema: added: tier (string)"]}),
        Load(PEOPLE, commits=False, reports={"schema_changes": ["removed: tier (string)"]}),
    ),
    "added_column_under_fail": Case(
        keyed("scd2", schema_policy="fail"), Load(PEOPLE), Load(TIERS, fails=("SchemaError", "tier"))
    ),
    "never_filled": Case(
        keyed("scd1", schema_policy="fail"),
        Load({"k": [1], "v": pa.nulls(1), "w": pa.nulls(1, pa.list_(INT))}),
        Load({"k": [2], "v": pa.nulls(1, LONG), "w": pa.nulls(1)}, types={"v": TEXT}),
        Load({"k": [3], "v": [[1]], "w": [DAY]}, [(1, None, None), (2, None, None), (3, [1], DAY)]),
        Load({"k": [4], "v": [[1]], "w": [NOON]}, fails=("SchemaError", "retyped: w (date -> timestamp)")),
    ),
    "once_filled": Case(
        keyed("scd1", schema_policy="fail"),
        Load({"k": [1], "v": [5]}),
        Load({"k": [1], "v": pa.nulls(1)}, [(1, None)]),
        Load({"k": [1], "v": ["x"]}, fails=("SchemaError", "retyped: v")),
    ),
    "once_filled_then_respelled": Case(
        keyed("replace"),
        Load({"k": [1], "v": [5]}),
        Load({"k": [1], "V": pa.nulls(1, LONG)}),
        Load({"k": [1], "V": ["x"]}, reports={"schema_changes": ["retyped: V (bigint -> string)"]}),
    ),
}
for strategy in ("scd2", "append", "replace"):
    CASES[f"member_key_never_filled_{strategy}"] = Case(
        keyed(strategy, unknown_member=True, schema_policy="fail"),
        Load({"k": pa.nulls(0), "v": pa.nulls(0)}, [(None, None)]),
        Load({"k": [7], "v": [DAY]}, [(-1, None), (7, DAY)], types={"k": LONG}, reports={"rows_written": 1}),
        Load({"k": ["x"], "v": [DAY]}, fails=("SchemaError", "retyped: k")),
    )


@pytest.mark.parametrize("name", CASES)
def test_case(faults, name):
    assert name not in faults, faults[name]
