"""Fills the key tables of docs/pipeline-file.md from the model. Run: python -m tests.config.reference"""

import json
import re
from enum import Enum
from pathlib import Path
from typing import Literal, get_args, get_origin

from pipetree_assets.config import pipeline
from pipetree_assets.config.file_options import TextOptions
from pipetree_assets.config.options import Section, kind_of, modes_of
from pipetree_assets.config.source_types import SOURCE_TYPES

PAGE = Path(__file__).parents[2] / "docs" / "pipeline-file.md"
# `pipeline` imports every section.
SECTIONS = {each.__name__: each for each in Section.__subclasses__() if pipeline.__package__ in each.__module__}


def choices(kind):
    if isinstance(kind, type) and issubclass(kind, Enum):
        return [member.value for member in kind]
    return list(get_args(kind)) if get_origin(kind) is Literal else []


def meaning(description, kind):
    listed = ", ".join(f"`{choice}`" for choice in choices(kind))
    return f"{description}. One of {listed}" if len(choices(kind)) > 1 else description


def default(field):
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, [], {}):
        return ""
    return "`" + json.dumps(field.default, default=str).replace('"', "") + "`"


def option_rows(fields, prefix=""):
    for key, field in fields.items():
        yield f"`{prefix}{key}`", default(field), meaning(field.description, kind_of(field))
        for mode, keys in modes_of(field).items():
            further = {name: field for name, field in keys.by_key().items() if name != "mode"}
            for name, needed, text in option_rows(further, f"{key}."):
                yield name, needed, f"With `mode: {mode}`. {text}"


def key_table(name):
    shared = {key: field for key, field in TextOptions.by_key().items() if key != "path"}
    if name == "files":
        rows = option_rows(shared)
    elif name in SOURCE_TYPES:
        fields = SOURCE_TYPES[name].options.by_key()
        rows = option_rows({key: field for key, field in fields.items() if key not in shared})
    else:
        fields = SECTIONS[name].model_fields.items()
        rows = ((f"`{key}`", default(field), meaning(field.description, field.annotation)) for key, field in fields)
    return "| Key | Default | Meaning |\n|---|---|---|\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def current_page():
    pattern = r"(<!-- keys: (\w+) -->\n)(\|.*\n)*"
    return re.sub(pattern, lambda match: match[1] + key_table(match[2]), PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
