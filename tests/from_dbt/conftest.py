"""`shop/` is a dbt project. Real dbt builds it once, and each test gets a copy of the result."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from pipetree_assets.cli import main
from tests.support.dbt import DBT_ENVIRONMENT, dbt_programs
from tests.support.project import Project

# One process for several commands, since dbt takes seconds to start.
_RUN = """
import duckdb, sys
from dbt.cli.main import dbtRunner
with duckdb.connect("shop.duckdb") as connection:
    connection.execute(sys.argv[1])
for command in sys.argv[2:]:
    assert dbtRunner().invoke(command.split()).success, command
"""


class DbtProject:
    def __init__(self, folder):
        self.folder, self.manifest = folder, folder / "target" / "manifest.json"

    def dbt(self, sql, *commands):
        """Runs the SQL in dbt's database, and then the commands."""
        env = os.environ | DBT_ENVIRONMENT
        done = subprocess.run(
            [dbt_programs() / "python", "-c", _RUN, sql, *commands],
            cwd=self.folder,
            env=env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def edit_manifest(self, change):
        content = json.loads(self.manifest.read_text())
        change(content)
        self.manifest.write_text(json.dumps(content))

    def new(self):
        return CliRunner().invoke(main, ["new", str(self.folder.parent / "converted"), "--from-dbt", str(self.folder)])

    def converted(self):
        result = self.new()
        assert result.exit_code == 0, (result.output, result.exception)
        return Project(self.folder.parent / "converted")


@pytest.fixture(scope="session")
def _built_shop(tmp_path_factory):
    shop = DbtProject(shutil.copytree(Path(__file__).parent / "shop", tmp_path_factory.mktemp("dbt") / "shop"))
    accounts = "from (values (1, 'gold'), (2, 'basic')) t(id, tier), (select timestamp '2024-01-01' as changed_at)"
    shop.dbt(f"create schema crm; create table crm.account as {accounts}", "deps", "seed", "build", "docs generate")
    return shop.folder


@pytest.fixture
def shop(_built_shop, tmp_path):
    return DbtProject(shutil.copytree(_built_shop, tmp_path / "shop"))
