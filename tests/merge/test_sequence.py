"""`history: sequence`."""

from datetime import date

import pyarrow as pa
import pytest

from tests.support.merge_cases import Case, Load, columns, keyed

EVENTS = {"history": "sequence", "sequence_by": ["n"], "delete_when": "v = 'delete'"}
VERSIONS = "v _valid_from _valid_to _is_deleted"


def events(text, key=1, **more):
    """From `red@1 delete@5`."""
    pairs = [event.split("@") for event in text.split()]
    return columns("k v n", *((key, value, int(time)) for value, time in pairs)) | more


def day(number):
    return date(2026, 3, number)


# Each key of a batch gets one of these.
EXAMPLES = {
    "red@1 blue@2 green@3": [("red", 1, 2, False), ("blue", 2, 3, False), ("green", 3, None, False)],
    "red@1 red@3 red@1": [("red", 1, None, False)],
    "red@1 red@3 blue@2": [("red", 1, 2, False), ("blue", 2, 3, False), ("red", 3, None, False)],
    "red@1 delete@5 blue@3": [("red", 1, 3, False), ("blue", 3, 5, True)],
}
ORDERS = ["012", "021", "102", "120", "201", "210"]


def in_every_order():
    """One key for each example and order; a run brings one event of each."""
    keys = {f"{text} in order {order}": (text, order) for text in EXAMPLES for order in ORDERS}
    loads = []
    for run in range(3):
        arriving = {key: text.split()[int(order[run])].split("@") for key, (text, order) in keys.items()}
        loads.append(Load(columns("k v n", *((key, value, int(time)) for key, (value, time) in arriving.items()))))
    loads[-1].rows = [(key, *version) for key, (text, _) in keys.items() for version in EXAMPLES[text]]
    return Case(keyed("scd2", merge=EVENTS), *loads, shows=f"k {VERSIONS}")


CASES = {
    "examples_in_every_order": in_every_order(),
    "surrogate_key_follows_the_opening_event": Case(
        keyed("scd2", merge=EVENTS, surrogate_key="id", unknown_member=True),
        Load(events("red@2 blue@5"), [(-1, None, None), (1, 2, 5), (2, 5, None)]),
        Load(events("blue@4"), [(-1, None, None), (1, 2, 4), (3, 4, None)]),
        Load(events("blue@5 red@2"), commits=False),
        shows="id _valid_from _valid_to",
    ),
    "versions_that_a_newly_ignored_column_told_apart_stay": Case(
        keyed("scd2", merge=EVENTS, surrogate_key="id"),
        Load(events("red@1 red@3 red@1 red@3", k=[1, 1, 2, 2], fax=list("xyxy"))),
        Load(
            events("red@4 red@2", fax=["z", "w"]),
            [(1, 1, 1, "w"), (2, 1, 3, "z"), (3, 2, 1, "x"), (4, 2, 3, "y")],
            declares={"merge": EVENTS | {"ignore_columns": ["fax"]}},
        ),
        Load(events("red@5", key=2, fax=["z"]), [(1, 1, 1, "w"), (2, 1, 3, "z"), (3, 2, 1, "x"), (4, 2, 3, "z")]),
        shows="id k _valid_from fax",
    ),
    "valid_from_never_runs_backwards": Case(
        keyed("scd2", merge=EVENTS | {"valid_from": "at", "ignore_columns": ["at"]}),
        Load(events("red@1 green@3", at=[day(1), day(4)])),
        Load(
            events("blue@2", at=[day(6)]), [("red", day(1), day(6)), ("blue", day(6), day(6)), ("green", day(6), None)]
        ),
        Load(events("pink@4", at=pa.nulls(1, pa.date32())), fails=("BatchError", "NULL", "merge.valid_from")),
        Load(
            events("pink@4", at=[day(9)]), declares={"merge": EVENTS}, fails=("WarehouseError", "valid_from", "migrate")
        ),
        shows="v _valid_from _valid_to",
    ),
    "remembered_events_survive_widening": Case(
        keyed("scd2", merge=EVENTS),
        Load(events("red@1 red@3 delete@4", k=pa.array([1] * 3, pa.int32()), n=pa.array([1, 3, 4], pa.int32()))),
        Load(events(f"red@{2**40}", key=2**40), types={"_valid_from": pa.int64(), "k": pa.int64()}),
        Load(
            events("blue@2"),
            [("red", 1, 2, False), ("blue", 2, 3, False), ("red", 3, 4, True), ("red", 2**40, None, False)],
        ),
        shows=VERSIONS,
    ),
    "a_value_that_only_an_event_holds_is_not_rounded": Case(
        keyed("scd1", merge=EVENTS),
        Load(events("red@1 red@2", x=[2**53 + 1, 1])),
        Load(events("red@3", x=[0.5]), fails=("SchemaError", "`x`")),
    ),
    "a_column_comes_and_goes": Case(
        keyed("scd2", merge=EVENTS),
        Load(events("red@1 red@3")),
        Load(events("red@5", tier=["a"]), [("red", 1, "a")]),
        Load(events("red@6 blue@2"), [("red", 1, None), ("blue", 2, None), ("red", 3, "a")]),
        Load(events("red@7", tier=["b"]), [("red", 1, None), ("blue", 2, None), ("red", 3, "a"), ("red", 7, "b")]),
        shows="v _valid_from tier",
    ),
    "an_event_comes_again_with_a_new_nested_column": Case(
        keyed("scd1", merge=EVENTS),
        Load({"k": list(range(8)), "v": ["red"] * 8, "n": [1] * 8}),
        Load(
            {"k": list(range(8)), "v": ["red"] * 8, "n": [1] * 8, "w": [[k] for k in range(8)]},
            [(k, [k]) for k in range(8)],
        ),
        shows="k w",
    ),
    "soft_delete_before_its_data": Case(
        keyed("scd1", merge=EVENTS),
        Load(events("delete@5"), []),
        Load(events("red@1 blue@3"), [("blue", 5, True)]),
        shows="v n _is_deleted",
    ),
    "hard_delete_forgets_a_removed_column": Case(
        keyed("scd1", merge=EVENTS | {"delete_mode": "hard"}),
        Load(events("red@1", tier=["a"])),
        Load(events("blue@3"), [(1, "blue", 3, "a")]),
        Load(events("delete@2"), [(1, "blue", 3, None)]),
        Load(events("delete@3"), []),
    ),
    "sequence_in_the_key": Case(
        keyed("scd2", "k n", merge=EVENTS | {"on_duplicate": "pick", "on_tie": "highest"}, surrogate_key="id"),
        Load(events("blue@1 pink@1")),
        Load(events("red@1"), [(1, 1, "red", 1)]),
    ),
    "no_sequence": Case(
        keyed("scd1", merge=EVENTS), Load(events("red@1 red@2", n=[1, None]), fails=("BatchError", "1 row(s)", "`n`"))
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_case(faults, name):
    assert name not in faults, faults[name]
