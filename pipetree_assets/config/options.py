"""The base classes of the pipeline file's models, from which validation, the JSON Schema and the manual follow."""

from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.fields import FieldInfo


class Section(BaseModel):
    """A mapping of the pipeline file, outside `systems`. A key that is null counts as left out."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _leave_out_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class Options(BaseModel):
    """Checked when the file is loaded, and again by the reader once secrets and variables are looked up."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def by_key(cls) -> dict[str, FieldInfo]:
        """Returns the fields, by the key that users write."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}


def kind_of(field: FieldInfo) -> Any:
    """Returns the field's type, without the None that stands for a key left out."""
    kind = field.annotation
    choices = [each for each in get_args(kind) if each is not NoneType]
    return choices[0] if get_origin(kind) in (Union, UnionType) and len(choices) == 1 else kind


def modes_of(field: FieldInfo) -> dict[str, type[Options]]:
    """Returns the model of each mode, for a field such as `auth` whose `mode` decides its other keys."""
    models = get_args(field.annotation) if field.discriminator else ()
    return {get_args(model.model_fields["mode"].annotation)[0]: model for model in models}
