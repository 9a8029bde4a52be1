"""The kinds of value in a pipeline file, each with its rule."""

import re
import zoneinfo
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema, WrapValidator

from pipetree_assets.config.cron import check_cron
from pipetree_assets.config.durations import parse_duration, parse_overlap
from pipetree_assets.config.type_names import simple_type
from pipetree_assets.errors import did_you_mean

NAME_PATTERN = "[A-Za-z0-9_-]+"
NAME_RULE = "use only the letters A to Z, digits, `_` and `-`"
DEFERRED_SCHEMA = {"$ref": "#/$defs/Deferred"}


def is_deferred(value: Any) -> bool:
    """Says whether this is a `{secret: ...}` or `{env: ...}`, whose value is looked up when a table runs."""
    return isinstance(value, dict) and ("secret" in value or "env" in value)


def check_deferred(value: dict[str, Any]) -> dict[str, str]:
    given = {key: item for key, item in value.items() if item is not None}
    name = given.get("secret") or given.get("env")
    shaped = set(given) in ({"secret"}, {"env"}, {"env", "default"})
    if not (shaped and name and all(isinstance(item, str) for item in given.values())):
        raise ValueError("write `{secret: NAME}`, `{env: NAME}` or `{env: NAME, default: TEXT}`, with no other keys")
    return {key: str(item) for key, item in given.items()}


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"`{text}` is not valid: {rule}")
        return text

    return AfterValidator(check)


def _pattern(pattern: str) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "pattern": f"^{pattern}$"})


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def _unique(names: list[str]) -> list[str]:
    seen = set()
    for name in names:
        if name.lower() in seen:
            raise ValueError(f"`{name}` is listed twice")
        seen.add(name.lower())
    return names


def _expression(text: str) -> str:
    from pipetree_assets.config.spark_sql import checked_expression

    return checked_expression(text)


def _time_zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = zoneinfo.available_timezones()
        raise ValueError(f"`{name}` is no time zone such as `Europe/Berlin`.{did_you_mean(name, known)}") from None
    return name


def _day(value: Any) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"`{value}` is no date such as 2026-03-01") from None


def _overlap(value: Any) -> Any:
    parsed = parse_overlap(value)
    return parsed if isinstance(parsed, int | float) else str(value)


def _duration(text: str) -> str:
    parse_duration(text)
    return text


def _depends_on(value: Any) -> Any:
    if value == "auto":
        return "auto"
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return [str(name) for name in value]
    hint = did_you_mean(value, ["auto"]) if isinstance(value, str) else ""
    raise ValueError(f"must be `auto` or a list of tables, such as `[bronze.client]`.{hint}")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _or_deferred(schema: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [schema, DEFERRED_SCHEMA]})


_Deferrable = WrapValidator(lambda value, check: check_deferred(value) if is_deferred(value) else check(value))
_TAG = "[a-z0-9][a-z0-9_-]{0,39}"
_FULL_NAME = f"{NAME_PATTERN}[.]{NAME_PATTERN}"
_CHECK = "[A-Za-z0-9_]+"
# What Dagster accepts.
_OWNER = r"(team:.+|\b[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7})"
_STRING = {"type": "string"}
_STRINGS = {"type": "array", "items": _STRING}

Unique = AfterValidator(_unique)
Text = Annotated[str, AfterValidator(_filled)]
Columns = Annotated[list[Text], Unique]
Name = Annotated[str, _matching(NAME_PATTERN, NAME_RULE), _pattern(NAME_PATTERN)]
Tag = Annotated[
    str,
    _matching(_TAG, "a tag is up to 40 lower-case letters, digits, `_` and `-`, and starts with a letter or digit"),
    _pattern(_TAG),
]
CheckName = Annotated[str, _matching(_CHECK, "use only the letters A to Z, digits and `_`"), _pattern(_CHECK)]
FullName = Annotated[
    str, _matching(_FULL_NAME, "write the schema and the name, such as `silver.client`"), _pattern(_FULL_NAME)
]
TypeName = Annotated[str, AfterValidator(simple_type)]
Owner = Annotated[str, _matching(_OWNER, "an owner is an e-mail address or `team:NAME`")]
Expression = Annotated[Text, AfterValidator(_expression)]
Cron = Annotated[str, AfterValidator(check_cron)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
Day = Annotated[date, BeforeValidator(_day)]
Duration = Annotated[str, AfterValidator(_duration)]
Overlap = Annotated[
    str | int | float, PlainValidator(_overlap), WithJsonSchema({"anyOf": [_STRING, {"type": "number"}]})
]
DependsOn = Annotated[
    Literal["auto"] | list[str], PlainValidator(_depends_on), WithJsonSchema({"anyOf": [{"enum": ["auto"]}, _STRINGS]})
]
Endpoint = Annotated[Text, _Deferrable, _or_deferred(_STRING)]
Address = Annotated[
    str,
    _matching(r"[^@\s,;<>]+@[^@\s,;<>]+", "write one plain address, such as `data@example.com`"),
    _Deferrable,
    _or_deferred(_STRING),
]
Addresses = Annotated[
    list[Address],
    Field(min_length=1),
    BeforeValidator(_listed),
    _Deferrable,
    WithJsonSchema(
        {"anyOf": [{"type": "array", "items": {"anyOf": [_STRING, DEFERRED_SCHEMA]}}, _STRING, DEFERRED_SCHEMA]}
    ),
]


def _one_or_more(*choices: str) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [{"enum": [*choices]}, {"type": "array", "items": {"enum": [*choices]}}]})


Failures = Annotated[list[Literal["failure"]], Field(min_length=1), BeforeValidator(_listed), _one_or_more("failure")]
Occasions = Annotated[
    list[Literal["failure", "warning", "recovery"]],
    Field(min_length=1),
    BeforeValidator(_listed),
    _one_or_more("failure", "warning", "recovery"),
]
