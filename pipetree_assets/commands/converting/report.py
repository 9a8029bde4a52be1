"""The report of a conversion: all that was not carried over as it was."""

from collections import Counter, defaultdict
from enum import Enum

REPORT_FILE = "FROM_DBT.md"


class Topic(Enum):
    DECIDE = "Needs a decision"
    CHECK = "SQL to check"
    HISTORY = "History to import before the first run"
    FROZEN = "Values that were fixed when dbt compiled"
    LEFT = "Not carried over"
    DIFFERS = "Works differently here"
    TRANSLATED = "Translated from the compiled SQL"


class ConversionReport:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        # For each topic and sentence: what it is said of.
        self._entries: dict[Topic, dict[str, dict[str, None]]] = {topic: defaultdict(dict) for topic in Topic}

    def add(self, topic: Topic, subject: str, sentence: str) -> None:
        self._entries[topic][sentence][subject] = None

    def summary(self) -> list[str]:
        lines = [f"{what}: {count}" for what, count in sorted(self.counts.items())]
        asking = (Topic.DECIDE, Topic.CHECK, Topic.HISTORY, Topic.FROZEN, Topic.LEFT)
        return lines + [f"{topic.value}: {len(self._entries[topic])}" for topic in asking if self._entries[topic]]

    def markdown(self, project: str) -> str:
        test = ", `pipetree test`" * bool(self.counts["Unit tests"])
        lines = [
            f"# The move of {project} from dbt",
            "",
            f"Settle the points below, then `pipetree run`{test} and `pipetree verify --against dbt`.",
            "",
            *(f"- {what}: {count}" for what, count in sorted(self.counts.items())),
        ]
        for topic, entries in self._entries.items():
            lines += ["", f"## {topic.value}", ""] if entries else []
            for sentence, subjects in entries.items():
                lines.append(f"- **{', '.join(subjects)}**: {sentence}".replace("\n", "\n  "))
        return "\n".join(lines) + "\n"
