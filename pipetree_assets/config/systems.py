"""Reads one `systems` entry against the options of its type."""

import re
from functools import cache
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from pipetree_assets.config.document import Plain
from pipetree_assets.config.options import Options, kind_of, modes_of
from pipetree_assets.config.pipeline import System
from pipetree_assets.config.problems import KeyPath, Problems, describe
from pipetree_assets.config.source_types import SOURCE_TYPES
from pipetree_assets.config.values import check_deferred, is_deferred

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "null": None, "~": None}
_adapter_for = cache(TypeAdapter)


def read_system(name: str, data: Any, problems: Problems) -> System | None:
    path = ("systems", name)
    kind = _choice(data, "type", SOURCE_TYPES, path, problems)
    if kind is None:
        return None
    given = {key: value for key, value in data.items() if key != "type"}
    options = _read_options(given, SOURCE_TYPES[kind].options, path, problems)
    return System(name, kind, options, problems.place_of(path).folder)


def _choice(data: Any, key: str, choices: dict[str, Any], path: KeyPath, problems: Problems) -> str | None:
    """Returns the value of the key that says which other keys a mapping takes."""
    if not isinstance(data, dict):
        problems.add(path, f"must be a mapping with the key `{key}`, not {describe(data)}")
        return None
    value = data.get(key)
    if isinstance(value, str) and value in choices:
        return str(value)
    hint = problems.nearest(value, choices) if isinstance(value, str) else ""
    problems.add((*path, key), f"must be one of {', '.join(choices)}, not {describe(value)}.{hint}")
    return None


def _read_options(data: dict[str, Any], model: type[Options], path: KeyPath, problems: Problems) -> dict[str, Any]:
    """Returns the options as written, with numbers and flags parsed.

    The model judges all that is not looked up later.
    """
    fields, options = model.by_key(), {}
    for key, value in data.items():
        field = fields.get(key)
        if field is None and model.model_config["extra"] == "forbid":
            problems.add((*path, key), problems.unknown_key(key, fields))
        elif value is None:
            continue
        elif field and modes_of(field) and not is_deferred(value):
            options[key] = _read_auth(value, modes_of(field), (*path, key), problems)
        else:
            options[key] = _convert(value, kind_of(field) if field else Any, (*path, key), problems)
    try:
        model.model_validate(options)
    except ValidationError as failure:
        for error in failure.errors():
            key = str(error["loc"][0]) if error["loc"] else ""
            is_judged = key in options and (modes_of(fields[key]) or error["input"] is None)
            if not (is_judged or (key in options and is_deferred(error["input"]))):
                problems.add((*path, *error["loc"]), problems.explain(error, []))
    return options


def _read_auth(data: Any, modes: dict[str, type[Options]], path: KeyPath, problems: Problems) -> Any:
    if isinstance(data, dict) and is_deferred(data.get("mode")):
        known = {key for model in modes.values() for key in model.by_key()}
        for key in data.keys() - known:
            problems.add((*path, key), problems.unknown_key(key, sorted(known)))
        return _convert(
            {key: value for key, value in data.items() if value is not None}, dict[str, str], path, problems
        )
    mode = _choice(data, "mode", modes, path, problems)
    return mode and _read_options(data, modes[mode], path, problems)


def _convert(value: Any, kind: Any, path: KeyPath, problems: Problems) -> Any:
    """A value that is not of this kind is reported, and gives None."""
    item_kind = Any if kind is Any else (get_args(kind) or [Any])[-1]
    try:
        if is_deferred(value):
            return check_deferred(value)
        if isinstance(value, list) and (kind is Any or get_origin(kind) is list):
            return [_convert(item, item_kind, (*path, index), problems) for index, item in enumerate(value)]
        if isinstance(value, dict) and (kind is Any or get_origin(kind) is dict):
            return {key: _convert(item, item_kind, (*path, key), problems) for key, item in value.items()}
        return _scalar(value) if kind is Any else _adapter_for(kind).validate_python(value)
    except ValidationError as error:
        problems.add(path, problems.explain(error.errors()[0], []))
    except ValueError as error:
        problems.add(path, str(error))
    return None


def _scalar(value: Any) -> Any:
    """Returns the value of a key whose type we don't know.

    Only what is plainly a number becomes one: `0815` stays text.
    """
    if not isinstance(value, Plain):
        return value
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    return _WORDS.get(value.lower(), str(value))
