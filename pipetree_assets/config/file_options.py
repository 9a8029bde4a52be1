"""The options of the systems that read files."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from pipetree_assets.config.column_names import require_safe
from pipetree_assets.config.options import Options
from pipetree_assets.config.type_names import simple_type
from pipetree_assets.config.values import Text

Format = Literal["csv", "json", "parquet"]


class TypingOptions(Options):
    """These options say how values become columns. Web APIs take them too."""

    rename: dict[str, Text] = Field(
        default={}, description="A new name for each column or JSON key that is spelled exactly so"
    )
    date_format: Text | None = Field(default=None, description="How dates are spelled")
    timestamp_format: Text | None = Field(default=None, description="How timestamps are spelled")
    columns: dict[str, Text] = Field(
        default={}, description="A Spark type for each column whose type is not to be inferred"
    )

    @field_validator("columns")
    @classmethod
    def _known_types(cls, columns: dict[str, str]) -> dict[str, str]:
        for spark_type in columns.values():
            simple_type(spark_type)
        return columns


class _TableOptions(TypingOptions):
    """Text files and workbooks share these options."""

    path: Text = Field(description="A file, folder, glob or object-store URL; may hold `{object}` and `{date}`")
    pick: Literal["all", "latest"] = Field(
        default="all", description="`latest` reads only the last match in name order"
    )
    # None: title lines are found by their shape.
    skip_rows: int | None = Field(default=None, ge=0, description="CSV: the number of lines above the header")
    # None: a row of totals is found by its sums, and other footers fail the table.
    skip_footer: int | None = Field(
        default=None, ge=0, description="CSV: the number of lines after the last row, not counting blank ones"
    )
    header_rows: int | None = Field(
        default=None, ge=1, le=10, description="CSV: the number of rows whose names are joined into the header"
    )
    # None: the first row is the header, unless there are `names` that it does not repeat.
    header: bool | None = Field(default=None, description="CSV: `false` if the first row is data")
    names: list[Text] = Field(
        default=[], description="CSV: the columns' names, for files without a header or in place of theirs"
    )
    row_order: Annotated[Text, AfterValidator(require_safe)] | None = Field(
        default=None, description="The name of a column to add, which rises with file name and line"
    )
    null_values: list[str] = Field(default=[], description="CSV: texts that mean NULL, beside the empty field")
    decimal: Literal[".", ","] | None = Field(default=None, description="CSV: the decimal mark")

    @field_validator("names")
    @classmethod
    def _different_names(cls, names: list[str]) -> list[str]:
        if len(set(map(str.lower, names))) < len(names):
            raise ValueError("has a name twice (letter case does not count)")
        return names


class SheetOptions(_TableOptions):
    merged: dict[str, Literal["once", "repeat"]] = Field(
        default={}, description="For each column with numbers that are merged over rows: `once` or `repeat`"
    )


class TextOptions(_TableOptions):
    """The types `csv`, `json` and `parquet` take these options."""

    delimiter: str | None = Field(default=None, description="CSV: the character between fields; detected if left out")
    encoding: Text = Field(default="utf-8", description="The text encoding")
    escape: str | None = Field(
        default=None, description="CSV: the character before a quote inside a value, if that quote is not doubled"
    )
    null_padding: bool = Field(default=False, description="CSV: `true` fills rows that end early with NULL")
    allow_quoted_nulls: bool = Field(
        default=True, description='CSV: `false` reads `""` as empty text, and only a bare empty field as NULL'
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str) -> str:
        delimiter = "\t" if delimiter in (r"\t", "tab") else delimiter
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise ValueError("must be one ASCII character, other than a quote or a line break")
        return delimiter

    @field_validator("escape")
    @classmethod
    def _one_sign(cls, escape: str) -> str | None:
        if len(escape) != 1 or escape.isspace():
            raise ValueError("must be one character, such as '\\'")
        # A doubled quote is always understood.
        return None if escape == '"' else escape

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"`{encoding}` is unknown. Usual ones are utf-8, cp1252, latin-1 and utf-16") from None
        return encoding


class _LandingOptions(TextOptions):
    overwritten: Literal["fail", "append"] = Field(
        default="fail", description="What an `append` table does with a file that has other content than it had"
    )


class StreamOptions(_LandingOptions):
    format: Format = Field(description="The files' format")


class ExportOptions(_LandingOptions):
    path: Text = Field(description="The export's root folder or URL")
    format: Format | None = Field(default=None, description="Read plain files of this format, as `storage_stream` does")


class DeltaOptions(Options):
    path: Text = Field(description="The table's folder or object-store URL; may hold `{object}`")
