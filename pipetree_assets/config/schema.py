"""The JSON Schema of the pipeline file, for editors."""

from typing import Annotated, Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import models_json_schema

from pipetree_assets.config.model import Declaration
from pipetree_assets.config.notifications import Notifications
from pipetree_assets.config.options import Options, kind_of, modes_of
from pipetree_assets.config.pipeline import Defaults
from pipetree_assets.config.source_types import SOURCE_TYPES
from pipetree_assets.config.values import DEFERRED_SCHEMA, NAME_PATTERN

_NULL = {"type": "null"}
_TEXT = {"type": "string"}


def json_schema() -> dict[str, Any]:
    _, generated = models_json_schema([(model, "validation") for model in (Defaults, Notifications, Declaration)])
    definitions = generated["$defs"]
    for definition in definitions.values():
        definition.pop("description", None)
        for key, field in definition.get("properties", {}).items():
            field.pop("title", None)
            if key not in definition.get("required", ()):
                _allow_null(field)
    definitions["Deferred"] = {
        "description": "A value that is looked up when a table runs",
        "anyOf": [_closed({"secret": _TEXT}, ["secret"]), _closed({"env": _TEXT, "default": {}}, ["env"])],
    }
    definitions["System"] = _by_choice("type", {name: kind.options for name, kind in SOURCE_TYPES.items()})
    # A layer's defaults, perhaps in another file, may give what a table lacks.
    del definitions["Declaration"]["required"], definitions["Source"]["required"]
    tables = {
        "type": ["object", "null"],
        "propertyNames": {"pattern": f"^{NAME_PATTERN}$"},
        "additionalProperties": {"anyOf": [_ref("Declaration"), _NULL]},
    }
    defaults = {"anyOf": [_ref("Declaration") | {"not": {"required": ["tags"]}}, _NULL]}
    layer = _closed({"tables": tables, "defaults": defaults}, [])
    definitions["Layer"] = layer | {"description": "A layer", "type": ["object", "null"]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Pipeline file",
        "type": "object",
        "properties": {
            "defaults": {"anyOf": [_ref("Defaults"), _NULL]},
            "systems": {"type": ["object", "null"], "additionalProperties": _ref("System")},
            "notifications": {"anyOf": [_ref("Notifications"), _NULL]},
            "include": {
                "description": "Further pipeline files; `*` and `**` are wildcards",
                "anyOf": [_TEXT, {"type": "array", "items": _TEXT}, _NULL],
            },
            "vars": {"description": "The values that logic gets from `var()`", "type": ["object", "null"]},
        },
        "additionalProperties": _ref("Layer"),
        "$defs": definitions,
    }


def _ref(name: str) -> dict[str, Any]:
    return {"$ref": f"#/$defs/{name}"}


def _closed(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _allow_null(field: dict[str, Any]) -> None:
    shape = {key: field.pop(key) for key in list(field) if key not in ("description", "default")}
    field["anyOf"] = [*(choice for choice in shape.get("anyOf", [shape]) if choice != _NULL), _NULL]


def _by_choice(key: str, choices: dict[str, type[Options]]) -> dict[str, Any]:
    """Describes a mapping whose other keys depend on the value of one."""
    return {
        "type": "object",
        "required": [key],
        "properties": {key: {"enum": list(choices)}},
        "allOf": [
            {
                "if": {"properties": {key: {"const": choice}}, "required": [key]},
                "then": {
                    "properties": {name: _option(field) for name, field in model.by_key().items()} | {key: {}},
                    "required": [name for name, field in model.by_key().items() if field.is_required()],
                    "additionalProperties": model.model_config["extra"] == "allow",
                },
            }
            for choice, model in choices.items()
        ],
    }


def _option(field: FieldInfo) -> dict[str, Any]:
    if modes := modes_of(field):
        shape = _by_choice("mode", modes)
    else:
        kind: Any = Annotated[kind_of(field), None, *field.metadata]
        shape = TypeAdapter(kind).json_schema()
    for key in shape.keys() & {"items", "additionalProperties"}:
        shape[key] = {"anyOf": [shape[key], DEFERRED_SCHEMA]}
    choices = [shape, DEFERRED_SCHEMA, *([] if field.is_required() else [_NULL])]
    return {"description": field.description, "anyOf": choices}
