"""Real dbt, which `.ci/services` installs apart from our own libraries."""

from pathlib import Path

from tests.conftest import require

_PROGRAMS = Path(__file__).parents[2] / ".tools" / "dbt" / "bin"
# With these, dbt calls no server and reads no profile of the user's.
DBT_ENVIRONMENT = {
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DO_NOT_TRACK": "1",
    "DBT_VERSION_CHECK": "false",
    "DBT_PROFILES_DIR": ".",
}


def dbt_programs():
    require((_PROGRAMS / "dbt").exists(), "dbt is not in .tools/dbt; .ci/services installs it")
    return _PROGRAMS
