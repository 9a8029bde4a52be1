"""A layer's `defaults`: the keys that its tables have unless they say otherwise."""

from typing import Any

from pipetree_assets.config.document import Mapping, as_mapping
from pipetree_assets.config.model import Declaration, Strategy
from pipetree_assets.config.problems import Problems
from pipetree_assets.config.rules import KEYED, VIEW_KEYS

_OF_LOGIC = {"logic", "engine", "refresh", "incremental", "lookback_days", "all_rows"}


def defaults_of(name: str, layer: Mapping, problems: Problems) -> Mapping:
    valid, path = Mapping(), (name, "defaults")
    given = as_mapping(layer.get("defaults"), path, problems, layer.places.get("defaults"))
    for key, value in given.items():
        if key == "tags":
            problems.add((*path, key), "tags say what a run takes, so each table lists its own", given.places[key])
        elif key not in Declaration.model_fields:
            problems.add((*path, key), problems.unknown_key(key, Declaration.model_fields), given.places[key])
        else:
            valid.put(key, value, given.places[key])
    return valid


def with_defaults(defaults: Mapping, table: Any) -> Any:
    """A table takes only the defaults that suit its kind, so that one layer can hold several kinds."""
    if not defaults or not isinstance(table, Mapping | None):
        return table
    own = table or Mapping()
    strategy = own.get("strategy") or defaults.get("strategy")
    unsuited = {"source"} if own.get("logic") else _OF_LOGIC if own.get("source") else set()
    if strategy == Strategy.VIEW:
        # Checks and columns that were written for a layer's stored tables need not hold for a view among them.
        of_stored_tables = set() if defaults.get("strategy") == Strategy.VIEW else {"checks", "columns"}
        unsuited = defaults.keys() - VIEW_KEYS | of_stored_tables
    elif strategy not in KEYED:
        unsuited = unsuited | {"merge", "surrogate_key"}
    suited = Mapping()
    for key in (key for key in defaults if key not in unsuited):
        suited.put(key, defaults[key], defaults.places[key])
    return over(suited, own)


def over(base: Mapping, own: Mapping) -> Mapping:
    """Mappings are merged key by key. Any other value of `own`, a list or null too, replaces that of `base`."""
    merged = Mapping()
    for source in (base, own):
        for key, value in source.items():
            is_nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged.put(key, over(merged[key], value) if is_nested else value, source.places[key])
    return merged
