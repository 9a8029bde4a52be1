import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator

from pipetree_assets.config.schema import json_schema
from pipetree_assets.config.source_types import SOURCE_TYPES
from pipetree_assets.graph.dependencies import load_graph
from tests.config.files import write, write_tables
from tests.config.reference import PAGE, SECTIONS, current_page

SCHEMA = Draft202012Validator(json.loads(json.dumps(json_schema())))


def test_the_reference_page_is_current():
    assert PAGE.read_text("utf-8") == current_page(), "Run: python -m tests.config.reference"


def test_the_reference_page_has_every_key():
    keys = {key for section in SECTIONS.values() for key in section.model_fields}
    keys |= {key for kind in SOURCE_TYPES.values() for key in kind.options.by_key()}
    assert keys - set(re.findall(r"^\| `(\w+)`", current_page(), re.MULTILINE)) == set()


def test_the_pages_example_loads_and_fits_the_schema(tmp_path):
    example = re.search(r"```yaml\n(.*?)```", current_page(), re.DOTALL)[1]
    write(tmp_path, "select * from bronze.customer", "logic/dim_customer.sql")
    assert load_graph(write(tmp_path, example)).parents["gold.dim_customer"] == ["bronze.customer"]
    SCHEMA.check_schema(SCHEMA.schema)
    SCHEMA.validate(yaml.safe_load(example))


@pytest.mark.parametrize(
    ("table", "system", "valid"),
    [
        ({"tags": None, "merge": None, "depends_on": "auto"}, {"skip_rows": {"env": "N", "default": 1}}, True),
        ({"checks": [{"name": "a", "unique": ["id"]}]}, {"null_values": ["NA", {"secret": "x"}]}, True),
        ({"strategy": "scd3"}, {}, False),
        ({"tags": ["Daily"]}, {}, False),
        ({"merge": {"snapshots": True}}, {}, False),
        ({"line": 1}, {}, False),
        ({}, {"type": "kusto"}, False),
        ({}, {"decimel": ","}, False),
        ({}, {"skip_rows": -1}, False),
        ({}, {"type": "custom", "class": "a.B"}, True),
        ({}, {"path": {"secrets": "x"}}, False),
    ],
)
def test_the_schema_judges_as_the_loader_does(tmp_path, table, system, valid):
    path = write_tables(tmp_path, {"a.t": table}, systems={"shop": {"type": "csv", "path": "x", **system}})
    assert SCHEMA.is_valid(json.loads(path.read_text())) == valid
