"""Tables with `capture: log`, and what tests ask of them."""

from tests.support.databases import declare

STRATEGIES = {
    "versions": {"strategy": "scd2"},
    "latest": {"strategy": "scd1", "merge": {"delete_mode": "hard"}},
    "changes": {"strategy": "append"},
}


def capture(project, db, **tables):
    """Each table reads the source table of its own name, unless it has an `object`."""
    declare(project, db, **{name: {"object": name, "capture": "log"} | keys for name, keys in tables.items()})


def capture_each_way(project, db, source, **keys):
    """`lake.versions`, `lake.latest` and `lake.changes` all read this table."""
    capture(project, db, **{name: {"object": source} | own | keys for name, own in STRATEGIES.items()})


def history(project, fqn, column="v", key="id"):
    """Gives each key's values in the order of their versions, with `gone` after one that was deleted.

    It checks that the versions follow each other without a gap or an overlap.
    """
    found, ends = {}, {}
    columns = (key, "_valid_from", "_valid_to", "_is_current", "_is_deleted", column)
    for id, start, end, is_current, is_deleted, value in project.rows(fqn, *columns):
        assert is_current == (end is None) and (end is None or start < end) and not (is_current and is_deleted)
        if id in found:
            assert ends[id] < start if found[id][-1] == "gone" else ends[id] == start
        found.setdefault(id, []).extend([value, "gone"] if is_deleted else [value])
        ends[id] = end
    return found


def appended(project, fqn, column="v"):
    """Gives the same of an `append` table."""
    found = {}
    for id, _, is_deleted, value in project.rows(fqn, "id", "_committed_at", "_is_deleted", column):
        found.setdefault(id, []).append("gone" if is_deleted else value)
    return found


def assert_each_way(project, expected, column="v"):
    assert history(project, "lake.versions", column) == expected
    assert appended(project, "lake.changes", column) == expected
    live = [(id, values[-1]) for id, values in sorted(expected.items()) if values[-1] != "gone"]
    assert project.rows("lake.latest", "id", column) == live
