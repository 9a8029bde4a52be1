"""What a table asks of its readers and writers, and how deletion vectors are switched on and off."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from deltalake import DeltaTable

_VECTORS = "deletionVectors"
_VECTORS_ENABLED = "delta.enableDeletionVectors"
# Tells our switch from another program's, which a pipeline file that says nothing must leave alone.
_VECTORS_ARE_OURS = "pipetree.enabledDeletionVectors"
# What writer version 2 stands for. From version 7 on, each feature is listed.
_PLAIN_FEATURES = frozenset({"appendOnly", "invariants"})
# Beside ours, what another writer may have switched on without changing how files are read or written.
_WRITABLE_FEATURES = _PLAIN_FEATURES | {_VECTORS, "checkpointProtection", "domainMetadata", "vacuumProtocolCheck"}
# What writer versions 3 and 4 add. These ask nothing of a writer while the table makes no use of them.
_ADDED_BY_VERSION = {3: {"checkConstraints"}, 4: {"checkConstraints", "changeDataFeed", "generatedColumns"}}
# Statistics for every column survive compaction, so that files of closed versions stay recognisable.
_FIRST_PROPERTIES = {"delta.dataSkippingNumIndexedCols": "-1"}


@dataclass(frozen=True)
class Protocol:
    """A table's `protocol` action, with the properties that go with it. The default is a new table's."""

    reader: int = 1
    writer: int = 2
    reader_features: frozenset[str] = frozenset()
    writer_features: frozenset[str] = frozenset()
    properties: Mapping[str, str] = field(default_factory=_FIRST_PROPERTIES.copy)
    has_generated_columns: bool = field(default=False, compare=False)

    @staticmethod
    def of(delta: DeltaTable) -> "Protocol":
        found = delta.protocol()
        features = frozenset(found.reader_features or ()), frozenset(found.writer_features or ())
        generates = any("delta.generationExpression" in column.metadata for column in delta.schema().fields)
        versions = found.min_reader_version, found.min_writer_version
        return Protocol(*versions, *features, delta.metadata().configuration, generates)

    def to_json(self) -> dict[str, Any]:
        action: dict[str, Any] = {"minReaderVersion": self.reader, "minWriterVersion": self.writer}
        action |= {"readerFeatures": sorted(self.reader_features)} if self.reader >= 3 else {}
        return action | ({"writerFeatures": sorted(self.writer_features)} if self.writer >= 7 else {})

    @property
    def unwritable_features(self) -> list[str]:
        is_in_use = {
            "changeDataFeed": self.properties.get("delta.enableChangeDataFeed", "").lower() == "true",
            "checkConstraints": any(key.startswith("delta.constraints.") for key in self.properties),
            "generatedColumns": self.has_generated_columns,
            "inCommitTimestamp": self.properties.get("delta.enableInCommitTimestamps", "").lower() == "true",
        }
        features = {name for name in self._all_writer_features - _WRITABLE_FEATURES if is_in_use.get(name, True)}
        if 4 < self.writer < 7:
            features.add(f"writer version {self.writer}")
        if self.properties.get("delta.appendOnly") == "true":
            features.add("delta.appendOnly")
        return sorted(features)

    @property
    def protected_before(self) -> int:
        """The log before this version may only be deleted as a whole. Spark's DROP FEATURE leaves such a boundary."""
        if "checkpointProtection" not in self.writer_features:
            return 0
        return int(self.properties.get("delta.requireCheckpointProtectionBeforeVersion", 0))

    @property
    def _all_writer_features(self) -> frozenset[str]:
        """Below writer version 7, the version stands for its features."""
        return (
            self.writer_features if self.writer >= 7 else _PLAIN_FEATURES.union(_ADDED_BY_VERSION.get(self.writer, ()))
        )

    @property
    def other_features(self) -> list[str]:
        """Lists the features beside deletion vectors that a plain table can't have."""
        return sorted((self.reader_features | self.writer_features) - _PLAIN_FEATURES - {_VECTORS})

    @property
    def is_parquet_but_for_vectors(self) -> bool:
        """Says whether a reader needs to know only Parquet and deletion vectors."""
        return self.reader != 2 and self.reader_features <= {_VECTORS}

    @property
    def may_have_vectors(self) -> bool:
        return _VECTORS in self.reader_features

    @property
    def allows_vectors(self) -> bool:
        return self.may_have_vectors and self.properties.get(_VECTORS_ENABLED, "").lower() == "true"

    @property
    def vectors_are_ours(self) -> bool:
        return _VECTORS_ARE_OURS in self.properties

    def with_vectors_on(self) -> "Protocol":
        if self.allows_vectors:
            return self
        properties = {**self.properties, _VECTORS_ENABLED: "true", _VECTORS_ARE_OURS: "true"}
        return Protocol(3, 7, self.reader_features | {_VECTORS}, self._all_writer_features | {_VECTORS}, properties)

    def with_vectors_off(self, *, some_remain: bool) -> "Protocol":
        """While vectors remain, readers must still know them, and a later commit finishes the switch."""
        if some_remain:
            return replace(self, properties={**self.properties, _VECTORS_ENABLED: "false"})
        rest = {
            key: value for key, value in self.properties.items() if key not in (_VECTORS_ENABLED, _VECTORS_ARE_OURS)
        }
        if self.other_features or not self.may_have_vectors:
            return replace(self, properties=rest)
        return Protocol(properties=rest)
