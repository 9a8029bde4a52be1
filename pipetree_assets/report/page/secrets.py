"""Keeps secrets off the catalog, which is a file that people pass around."""

import re

from pipetree_assets.config.pipeline import Pipeline
from pipetree_assets.graph.logic_files import Logic
from pipetree_assets.redaction import MASK, Redactor, passwords_in

_SECRET = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|salt|pepper|credentials?|authorization"
    r"|(?:api|access|account|private|subscription|encryption)[-_]?key)"
)
_SECRET_VARIABLE = re.compile(rf"{_SECRET}|key$", re.IGNORECASE)
# In each pattern, the secret is all that follows the group.
_SECRETS_BY_PLACE = [
    # As in `password 'x'`, `token = "x"` or `var('salt', 'x')`.
    rf"""({_SECRET}(?:['"`]\s*[=:,]\s*|\s*[=:]\s*|\s+)(['"]))(?:\\.|(?!\2)[^\\\n])+(?=\2)""",
    # A parameter of a URL.
    rf"""([?&][\w.-]{{0,40}}(?:{_SECRET}|key|code|auth)=)[^&\s'"]+""",
    # What a URL has before its host. Azure's `abfss://container@account` has no secret there.
    r"((?<!abfss)://)[^\s/@'\"]+(?=@)",
]


class Censor:
    """Called with a text, gives it without the systems' passwords and what looks like a secret."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._variables, self._redact = pipeline.variables, Redactor()
        for system in pipeline.systems.values():
            self._redact.remember(*passwords_in(system.options))

    def __call__(self, text: str) -> str:
        return self._redact(_masked(text))

    def sql(self, logic: Logic) -> tuple[str, str]:
        """Gives the SQL to show, and a note if that is not the rendered text.

        A template can change a value beyond recognition, so one that may have read a secret is shown as it is written.
        """
        written = logic.sources[0] if logic.sources else logic.text
        if written == logic.text:
            return self(logic.text), ""
        if hidden := sorted(filter(self._may_be_secret, logic.asked)):
            return self(written), f"Shown as written, to keep the value of {', '.join(hidden)} off this page."
        if any(_masked(source) != source for source in logic.sources):
            return self(written), "Shown as written, because it or a macro seems to hold a secret."
        return self(logic.text), ""

    def _may_be_secret(self, name: str) -> bool:
        """A value from the environment or the command line may have been kept out of the files on purpose."""
        return name in self._variables.given or bool(_SECRET_VARIABLE.search(name))


def _masked(text: str) -> str:
    for pattern in _SECRETS_BY_PLACE:
        text = re.sub(pattern, rf"\1{MASK}", text, flags=re.IGNORECASE)
    return text
