"""Follows each guide as its reader would.

A block is saved if the line above it ends with its file's name and a colon. Other `sh` and `python` blocks are run, and
each line of a `text` block must be in the output of the block before it, with `...` for anything. A `diff`
block adds its `+` lines to `pipeline.yaml`, each after the line above it.
"""

import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from shlex import quote

import pytest

from tests.conftest import require
from tests.support.databases import LoggingPostgres
from tests.support.dbt import DBT_ENVIRONMENT, dbt_programs

GUIDES = sorted((Path(__file__).parents[2] / "docs/guides").glob("*.md"))
BLOCK = re.compile(r"(?:`([\w./]+\.\w+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEXT = "-- next block --"
ADD_LINE = """
import os
lines = open("pipeline.yaml").read().split("\\n")
lines.insert(lines.index(os.environ["ABOVE"]) + 1, os.environ["LINE"])
open("pipeline.yaml", "w").write("\\n".join(lines))
"""


@pytest.fixture
def database(guide):
    """Gives the variables that name an empty database, to a guide that asks for one."""
    if not (names := set(re.findall("SHOP_URL|BI_URL", guide.read_text("utf-8")))):
        yield {}
        return
    require(LoggingPostgres.program, "This guide needs PostgreSQL: see .ci/run")
    with LoggingPostgres.started() as server:
        if "BI_URL" in names:
            server.execute("alter database shop owner to loader; alter role loader createrole")
        yield dict.fromkeys(names, server.url)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
@pytest.mark.long
def test_the_commands_give_what_the_guide_shows(guide, tmp_path, no_java, database):
    script, expected = ["set -eu -o pipefail", "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT"], []
    for file, language, text in BLOCK.findall(guide.read_text("utf-8")):
        if file:
            script.append(f"mkdir -p $(dirname {file}); cat > {file} <<'END'\n{text}END")
        elif language in ("sh", "python"):
            script += [f"echo '{NEXT}'", text if language == "sh" else f"python - <<'END'\n{text}END"]
            expected.append([])
        elif language == "diff":
            lines = text.splitlines()
            for above, line in ((above[1:], line[1:]) for above, line in pairwise(lines) if line.startswith("+")):
                script.append(f"ABOVE={quote(above)} LINE={quote(line)} python -c {quote(ADD_LINE)}")
        elif language == "text":
            expected[-1] += text.splitlines()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if "&& dbt " in guide.read_text("utf-8"):
        path += f"{os.pathsep}{dbt_programs()}"
    environment = os.environ | database | DBT_ENVIRONMENT | {"PATH": path}
    done = subprocess.run(
        ["bash", "-c", "\n".join(script)], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900
    )

    assert done.returncode == 0 and any(expected), done.stdout + done.stderr
    for output, lines in zip(done.stdout.split(NEXT)[1:], expected, strict=True):
        for line in lines:
            assert re.search("(?m)^" + ".*".join(map(re.escape, line.split("..."))) + "$", output), output
    if guide.stem == "live":
        for name in ("pipeline.yaml", "shop.yaml", "shop.sql", "revenue.sql"):
            assert (tmp_path / name).read_text() == (guide.parents[2] / "examples/live" / name).read_text()
