"""A program that follows a release's docs keeps working.

A name leaves these lists only where users gain by it, and CHANGELOG.md then has the upgrade step.
"""

import inspect
from collections import defaultdict
from pathlib import Path

import pipetree_assets
from pipetree_assets.cli import main
from pipetree_assets.config.schema import json_schema

PLACE = "warehouse engine spark_conf catalog memory_limit"
SECRETS = "storage_options secret_resolver credential"
SELECTION_FLAGS = "--select --tag --exclude-tag --with-dependents --with-ancestors"
PLACE_FLAGS = "--warehouse --engine --spark-conf --catalog --memory-limit"
ERRORS = """
    PipetreeError BatchError CheckError CommitConflictError ConfigError EngineError LogicError SchemaError
    SelectionError SnapshotGuardError SourceError TransientError UsageError WarehouseError
"""
ARGUMENTS = {
    "run_pipeline": "path select tags exclude_tags with_dependents with_ancestors init max_workers dry_run "
    f"accept_deletes run_options vars defer changed {PLACE} {SECRETS}",
    "build_definitions": f"path vars {PLACE} {SECRETS} adjust_spec executor",
    "query": "sql path as_of latest embedded_only vars warehouse engine spark_conf memory_limit storage_options "
    "credential",
}
FIELDS = {
    "PipetreeIOManager": f"{PLACE} storage_options credential",
    "PipetreeComponent": f"path vars {PLACE} thread_executor",
}
ATTRIBUTES = {
    "RunDigest": "execution_id succeeded exit_code held_back results targets",
    "SourceContext": "spark table system base_dir init resolve since",
}
COMMANDS = {
    "run": f"--config --var {SELECTION_FLAGS} {PLACE_FLAGS} --init --dry-run --max-workers --json --live-html "
    "--verbose --yes --run-mode --partition-detection --no-partition-detection --start-date --end-date --window-days "
    "--run-options --defer --changed --diff --hide-skipped --accept-deletes --watch --every --retain-versions",
    "import": f"--config --var --from --valid-from --valid-to --open-end --surrogate-key --option {PLACE_FLAGS} --yes "
    "--dry-run",
    "erase": f"--config --var --key --keys-from --mask --undeclared --yes --dry-run {SELECTION_FLAGS} {PLACE_FLAGS}",
    "validate": "--config --var --list-tags --strict",
    "graph": f"--config --var --format --warehouse {SELECTION_FLAGS}",
    "sql": f"--config --var --format --raw --embedded-only --as-of --latest {PLACE_FLAGS}",
    "pin": "--config --var --remove --as-of --warehouse",
    "migrate": f"--config --var --yes --dry-run {SELECTION_FLAGS} {PLACE_FLAGS}",
    "discover": "--config --var --schema",
    "drop": f"--config --var --yes --dry-run {PLACE_FLAGS}",
    "rollback": f"--config --var --yes --dry-run --force --keep-sources {SELECTION_FLAGS} {PLACE_FLAGS}",
    "maintain": f"--config --var --retain-days {SELECTION_FLAGS} {PLACE_FLAGS}",
    "verify": f"--config --var --rows --against --schema --ignore --warehouse --memory-limit {SELECTION_FLAGS}",
    "explain": "--config --var --warehouse",
    "freshness": f"--config --var --warehouse {SELECTION_FLAGS}",
    "show": f"--config --var --key --run --since --logic {PLACE_FLAGS}",
    "test": f"--config --var --engine {SELECTION_FLAGS}",
    "new": "--from-dbt",
    "schema": "",
}
TEXT_FILES = """
    type path pick columns rename date_format timestamp_format decimal null_values header header_rows names row_order
    skip_rows skip_footer
"""
FILES = f"{TEXT_FILES} delimiter encoding escape null_padding allow_quoted_nulls"
TABLE_KEYS = {
    "": """
        table_schema source logic depends_on strategy business_key surrogate_key unknown_member merge schema_policy tags
        description owners partition_by partition_expr lookback_days ignore_changes files_replace_days checks columns
        column_names renamed_from all_rows cluster_by deletion_vectors engine freshness incremental refresh publish_to
    """,
    ".source": "system object incremental capture",
    ".source.incremental": "column overlap deletes",
    ".merge": """
        history sequence_by valid_from first_version delete_when delete_mode ignore_columns skip_days on_duplicate
        on_tie on_null_sequence snapshot snapshot_allow_empty snapshot_max_missing_ratio
    """,
    ".columns.*": "description type pii drop renamed_from",
    ".checks[]": "name expect unique min_rows references sql scope on_fail",
    ".checks[].references": "table columns",
    ".freshness": "column warn_after fail_after",
}
# By their place in the file. `*` is a name that the user chooses, and `(csv)` stands for a `type` or `mode`.
YAML_KEYS = {
    "file": "defaults systems notifications include vars",
    "file.defaults": """
        schema_policy system_columns schedules timezone partition_start column_names deletion_vectors templates
    """,
    "file.notifications": "email channels",
    "file.notifications.email": "endpoint sender to on",
    "file.notifications.channels[]": "url on",
    "file.*": "defaults tables",
    **{f"file.*.{table}{place}": keys for table in ("defaults", "tables.*") for place, keys in TABLE_KEYS.items()},
    "file.systems.*": "type",
    **{f"file.systems.*({kind})": FILES for kind in ("csv", "json", "parquet")},
    **{
        f"file.systems.*({kind})": f"{FILES} format overwritten"
        for kind in ("storage_stream", "synapse_link", "d365_export")
    },
    "file.systems.*(excel)": f"{TEXT_FILES} merged",
    "file.systems.*(delta)": "type path",
    "file.systems.*(sql)": "type url",
    "file.systems.*(sqlserver)": """
        type host port database auth encrypt trust_server_certificate timeout partitionColumn lowerBound upperBound
        numPartitions
    """,
    "file.systems.*(sqlserver).auth": "mode",
    "file.systems.*(sqlserver).auth(password)": "mode user password",
    "file.systems.*(sqlserver).auth(aad_token)": "mode resource",
    "file.systems.*(kusto)": "type cluster database auth timeout",
    "file.systems.*(kusto).auth": "mode",
    "file.systems.*(kusto).auth(app_secret)": "mode appId appSecret authority",
    "file.systems.*(kusto).auth(aad_token)": "mode resource",
    "file.systems.*(rest)": """
        type base_url auth method headers params json paginator data_selector earliest max_attempts timeout columns
        rename date_format timestamp_format
    """,
    "file.systems.*(custom)": "type class",
    "in place of an option": "secret env default",
}


def words(text):
    return set(text.split())


def test_python_names():
    assert set(pipetree_assets.__all__) == words(ERRORS) | {*ARGUMENTS, *FIELDS, *ATTRIBUTES}
    for name in words(ERRORS):
        assert issubclass(getattr(pipetree_assets, name), pipetree_assets.PipetreeError)
    for name, arguments in ARGUMENTS.items():
        assert set(inspect.signature(getattr(pipetree_assets, name)).parameters) == words(arguments)
    for name, fields in FIELDS.items():
        assert set(getattr(pipetree_assets, name).model_fields) == words(fields)
    for name, attributes in ATTRIBUTES.items():
        kind = getattr(pipetree_assets, name)
        assert {*dir(kind), *kind.__annotations__} >= words(attributes)


def test_commands_and_flags():
    found = {
        name: {flag for option in command.params for flag in option.opts + option.secondary_opts if flag[0] == "-"}
        for name, command in main.commands.items()
    }
    assert found == {name: words(flags) for name, flags in COMMANDS.items()}


def test_yaml_keys_keep_their_places():
    schema, found = json_schema(), defaultdict(set)

    def visit(node, place):
        if isinstance(node, bool):
            return
        if name := node.get("$ref", "").rpartition("/")[2]:
            visit(schema["$defs"][name], "in place of an option" if name == "Deferred" else place)
        for key, child in node.get("properties", {}).items():
            found[place].add(key)
            visit(child, f"{place}.{key}")
        for option in [*node.get("anyOf", []), *node.get("oneOf", []), *node.get("allOf", [])]:
            visit(option, place)
        if "then" in node:
            (condition,) = node["if"]["properties"].values()
            visit(node["then"], f"{place}({condition['const']})")
        visit(node.get("items", False), f"{place}[]")
        visit(node.get("additionalProperties", False), f"{place}.*")

    visit(schema, "file")
    assert found == {place: words(keys) for place, keys in YAML_KEYS.items()}


def test_names_in_dagster():
    pipeline = Path(__file__).parents[2] / "examples/retail/pipeline.yaml"
    repository = pipetree_assets.build_definitions(pipeline).get_repository_def()
    assert set(repository.job_names) >= words("all_tables maintain tag_crm tag_daily tag_reporting")
    assert {each.name for each in repository.schedule_defs + repository.sensor_defs} == {
        "daily_schedule",
        "daily_sensor",
        "pipetree_failures",
        "pipetree_watch",
    }
    assert set(repository.get_top_level_resources()) == {"pipetree_io_manager", "pipetree_run"}
    keys = {key.to_user_string() for key in repository.asset_graph.get_all_asset_keys()}
    assert keys >= {"bronze/product", "sources/shop/product"}
    checks = {key.name for key in repository.asset_graph.asset_check_keys}
    assert checks == {"schema_policy", "snapshot_guard", "positive_quantity"}
