"""What a database says about its tables."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

from pipetree_assets.config.model import Source
from pipetree_assets.errors import SourceError
from pipetree_assets.sources.databases.database import is_query, name_parts


class Trait(StrEnum):
    """What is special about a column. The catalog's queries give these values."""

    NONE = ""
    # SQL Server counts it up at every change of the row.
    ROWVERSION = "rowversion"
    # MySQL sets it to the time of every insert and update.
    ON_UPDATE = "on update"
    # No table can store its type, but the database can give it as text.
    TEXT_ONLY = "text only"
    # It arrives as bytes in the database's own format.
    OPAQUE = "opaque"


@dataclass(frozen=True)
class DatabaseColumn:
    name: str
    is_required: bool
    comment: str = ""
    trait: Trait = Trait.NONE


@dataclass(frozen=True)
class DatabaseTable:
    # It is empty where the database has no schemas.
    schema: str
    name: str
    is_view: bool
    # Whether its name finds it without the schema.
    is_in_default_schema: bool
    comment: str = ""
    columns: list[DatabaseColumn] = field(default_factory=list)
    primary_key: list[str] = field(default_factory=list)
    # The columns of each other unique index that covers all rows, the one to prefer first.
    unique_keys: list[list[str]] = field(default_factory=list)

    @property
    def parts(self) -> list[str]:
        return [self.schema, self.name] if self.schema else [self.name]

    @property
    def object(self) -> str:
        """Returns its name as `source.object` takes it."""
        quoted = (p if re.fullmatch(r"[^\W\d]\w*", p) else '"' + p.replace('"', '""') + '"' for p in self.parts)
        return ".".join(quoted)

    @property
    def spellings(self) -> set[tuple[str, ...]]:
        """Returns the names that find it, each in its parts."""
        return {(self.schema, self.name), *[(self.name,)] * self.is_in_default_schema}


def parts_read_by(source: Source) -> tuple[str, ...]:
    """Returns the schema, if there is one, and the name. A query or a malformed name has no parts."""
    written = source.object.strip()
    with suppress(SourceError):
        return () if is_query(written) else tuple(name_parts(written)[-2:])
    return ()
