"""Renames, migrates, imports, erases and masks random tables between their runs, in the product and in the model."""

import random
import shutil
from collections import Counter

import pyarrow as pa

from tests.support.merge_model import NUMBERS, ModelTable, convert, member_key, ranks


def change_some(project, watched, run, declare):
    """`declare` writes the pipeline file as for a given run. Gives how often each kind of change was made.

    An erasure comes first, so it meets whatever else is pending: a rename, a migration or the import of an older copy.
    """
    made, erasures, commands, renamed = Counter(), [], [], []
    for table in watched:
        chance = random.Random(f"{table.source} {run}")
        table.random.declaration.pop("renamed_from", None)
        if not table.model.rows or table.is_behind:
            continue
        # Few tables have a column of whole numbers.
        changes = sorted(chance.sample(_CHANGES, len(_CHANGES)), key=lambda change: change is not change_type)
        change, lines = _first_possible(changes, table, chance)
        commands += [(table, line) for line in lines]
        kinds = chance.choice([[erase], [mask, erase], *[[]] * (change != "rename_column")])
        erasure, lines = _first_possible(kinds, table, chance)
        erasures += lines
        if change == "drop_and_import":
            # An import knows only the values that are left.
            model = table.model
            model.filled = {name for name in model.filled if any(row.get(name) is not None for row in model.rows)}
        made.update(filter(None, [change, erasure, erasure and f"erasure beside {change}"]))
        renamed += [table] * (change.startswith("rename") and table.is_current)
    declare(run)
    for line in erasures:
        _command(project, *line)
    for table in watched:
        table.check_erased()
    for table in renamed:
        declare(run - 1, awaited=table)
        answer = table.sensor.at(run, 7)
        assert answer.endswith(f" for {table.fqn}"), f"{table.fqn}: the sensor does not wait for new files: {answer}"
        made["sensor"] += 1
    declare(run)
    if migrated := [table.fqn for table, line in commands if line == "migrate"]:
        _command(project, "migrate", "--select", ",".join(migrated))
    for _, line in commands:
        if line != "migrate":
            _command(project, *line)
    for table in watched:
        former = table.random.declaration.get("renamed_from")
        table.version = project.version(former or table.fqn) + bool(former) if table.version is not None else None
    return made


def _first_possible(changes, table, chance):
    tried = ((change.__name__, change(table, chance)) for change in changes)
    return next(((name, lines) for name, lines in tried if lines is not None), (None, []))


def _command(project, *line):
    outcome = project.invoke(*line, "--yes", "--engine", project.engine)
    assert outcome.exit_code == 0, f"{line}: {outcome.output}"


def _declare(table, **keys):
    """The model goes on with its rows and the new declaration."""
    declaration, model = table.random.declaration, table.model
    declaration |= keys
    for key in [key for key, value in declaration.items() if value is None]:
        del declaration[key]
    table.model = ModelTable(declaration)
    kept = ("rows", "events", "pinned", "types", "spelling", "filled")
    vars(table.model).update({key: vars(model)[key] for key in kept})
    return table.model


def _free_column(table, chance, kinds=None):
    """A stored column that nothing is declared about yet."""
    model, declared = table.model, table.random.declaration.get("columns", {})
    names = [name for name in table.random.changeable if name.lower() in model.filled and name not in declared]
    names = [name for name in names if kinds is None or model.types[name.lower()] in kinds]
    return chance.choice(names) if names and model.strategy != "replace" else None


def _declare_column(table, name, **keys):
    return _declare(table, columns=table.random.declaration.get("columns", {}) | {name: keys})


def rename_table(table, chance):
    table.random.declaration["renamed_from"], table.fqn = table.fqn, table.fqn + "x"
    return []


def rename_column(table, chance):
    if not (old := _free_column(table, chance)):
        return None
    generator, new = table.random, old + " 2"

    def renamed(mapping, old=old, new=new):
        return {new if name == old else name: value for name, value in mapping.items()}

    options = generator.declaration.get("merge", {})
    if old in options.get("ignore_columns", []):
        options["ignore_columns"] = list(renamed(dict.fromkeys(options["ignore_columns"])))
    generator.types, generator.rows = renamed(generator.types), list(map(renamed, generator.rows))
    generator.changeable = list(renamed(dict.fromkeys(generator.changeable)))
    generator.absent = set(renamed(dict.fromkeys(generator.absent)))
    generator.nested = {(new if name == old else name, key): value for (name, key), value in generator.nested.items()}
    model, names = _declare_column(table, new, renamed_from=old), (old.lower(), new.lower())
    model.rows, model.events = ([renamed(row, *names) for row in rows] for rows in (model.rows, model.events))
    model.types, model.spelling = renamed(model.types, *names), renamed(model.spelling, *names) | {names[1]: new}
    model.filled = model.filled - {names[0]} | {names[1]}
    table.is_behind = True
    return []


def change_type(table, chance):
    if not (name := _free_column(table, chance, NUMBERS[:2])):
        return None
    model, column = _declare_column(table, name, type="string"), name.lower()
    model.types[column] = table.random.types[name] = pa.string()
    table.random.changeable = [other for other in table.random.changeable if other != name]
    for row in model.rows + model.events:
        row |= {column: convert(row[column], pa.string(), name)} if column in row else {}
    return ["migrate"]


def drop_column(table, chance):
    if table.model.by_events or not (name := _free_column(table, chance)):
        return None
    model, generator = _declare_column(table, name, drop=True), table.random
    del model.types[name.lower()], generator.types[name]
    model.filled.remove(name.lower())
    generator.changeable = [other for other in generator.changeable if other != name]
    return ["migrate"]


def change_surrogate_key(table, chance):
    if table.model.strategy not in ("scd1", "scd2"):
        return None
    _declare(table, surrogate_key=None if "surrogate_key" in table.random.declaration else "a new key")
    table.surrogates = {}
    return ["migrate"]


def change_strategy(table, chance):
    was = table.model
    if was.strategy not in ("scd1", "scd2") or was.delete_mode == "hard" or was.by_events:
        return None
    model = _declare(table, strategy="scd1" if was.strategy == "scd2" else "scd2")
    versions = {}
    for row in model.rows:
        versions.setdefault(ranks(row, model.key), []).append(row)
    model.rows = [rows[-1] | {"_inserted_at": min(row["_inserted_at"] for row in rows)} for rows in versions.values()]
    for row in model.rows:
        ends = row["_updated_at"] if row["_is_deleted"] else None
        row |= {"_valid_from": row["_inserted_at"], "_valid_to": ends, "_is_current": not row["_is_deleted"]}
        if model.strategy == "scd1":
            del row["_valid_from"], row["_valid_to"], row["_is_current"]
    table.surrogates = {}
    return ["migrate"]


def drop_and_import(table, chance):
    """A copy of the table brings all of it back."""
    if table.model.strategy == "replace" or table.model.by_events:
        return None
    copy = table.project.folder / f"copy of {table.fqn} {table.version} {chance.random()}"
    shutil.copytree(table.project.warehouse.joinpath(*table.fqn.split(".")), copy)
    return [("drop", table.fqn), ("import", table.fqn, "--from", copy)]


def _some_key(table, chance):
    """Gives the first column of the business key, one of its values, and the arguments that name them."""
    model = table.model
    column = model.key[0]
    refused = (None, "", member_key(model.types[column]))
    values = [value for row in model.rows if (value := row[column]) not in refused and value == value]
    # An import needs a row that is left.
    if model.strategy == "replace" or len({*values}) < 2:
        return None
    value = chance.choice(values)
    return column, value, ("--key", f"{table.fqn}.{column}={str(value).removesuffix('+00:00')}")


def erase(table, chance):
    if not (key := _some_key(table, chance)):
        return None
    model, (column, value, arguments) = table.model, key
    table.erased.append(value)
    model.rows, model.events = ([row for row in rows if row[column] != value] for rows in (model.rows, model.events))
    return [("erase", *arguments)]


def mask(table, chance):
    declared, model = table.random.declaration.get("columns", {}), table.model
    names = [name for name in table.random.changeable if name.lower() in model.filled]
    if not (names and (key := _some_key(table, chance))):
        return None
    name, (column, value, arguments) = chance.choice(names), key
    model = _declare_column(table, name, **declared.get(name, {}) | {"pii": True})
    table.masked.append(value)
    versions = [row for row in model.rows if row[column] == value]
    if any(row.get(name) is not None for row in versions for name in table.pii):
        model.pinned |= {ranks(row, model.identity) for row in versions}
    for row in (row for row in model.rows + model.events if row[column] == value):
        row |= dict.fromkeys(table.pii & row.keys())
    return [("erase", "--mask", *arguments)]


_CHANGES = [rename_table, rename_column, change_type, drop_column, change_surrogate_key, change_strategy]
_CHANGES += [drop_and_import]
KINDS = [*(change.__name__ for change in [*_CHANGES, erase, mask]), "sensor"]
KINDS += [f"erasure beside {change.__name__}" for change in (rename_table, rename_column, drop_and_import)]
