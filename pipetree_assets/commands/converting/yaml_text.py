"""Writes YAML as a person would: a short mapping or list on one line, and long text as a block."""

import re
from decimal import Decimal
from typing import Any

import yaml

_SHORT = 100


class Spread(list[Any]):
    """A list with a line for each item, however short it is."""


class _Block(dict[str, Any]):
    """A mapping with a line for each key."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """The items of a list are indented too."""
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def as_yaml(content: dict[str, Any]) -> str:
    return yaml.dump(_Block(content), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _is_short(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value
    is_flat = not any(isinstance(item, dict | Spread) or "\n" in str(item) for item in items)
    return is_flat and len(str(value)) <= _SHORT and "strategy" not in value and "description" not in value


def _mapping(dumper: _Dumper, value: dict[str, Any]) -> yaml.Node:
    is_short = not isinstance(value, _Block) and _is_short(value)
    return dumper.represent_mapping("tag:yaml.org,2002:map", value.items(), flow_style=is_short)


def _list(dumper: _Dumper, value: list[Any]) -> yaml.Node:
    is_short = not isinstance(value, Spread) and _is_short(value)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", value, flow_style=is_short)


def _text(dumper: _Dumper, value: str) -> yaml.Node:
    # Our reader takes more words for numbers, such as `1e3`, than PyYAML's writer would put in quotes.
    style = "|" if "\n" in value else '"' if "'" in value or re.fullmatch(r"-?[\d.]+[eE][-+]?\d+", value) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", value, style=style)


def _decimal(dumper: _Dumper, value: Decimal) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:float", f"{value:f}")


_Dumper.add_representer(dict, _mapping)
_Dumper.add_representer(_Block, _mapping)
_Dumper.add_representer(list, _list)
_Dumper.add_representer(Spread, _list)
_Dumper.add_representer(str, _text)
_Dumper.add_representer(Decimal, _decimal)
