"""Loads the delivery as the next day's interval, since SQLMesh leaves a model alone until a new one is due."""

from datetime import date, timedelta
from pathlib import Path

from sqlmesh import Context
from sqlmesh.core.config import Config, DuckDBConnectionConfig, GatewayConfig, ModelDefaultsConfig

START = date(2026, 1, 1)
counter = Path("loads")
loads = int(counter.read_text()) + 1 if counter.exists() else 1
config = Config(
    # Its views name the file, so the file has the name under which the check attaches it.
    gateways={"local": GatewayConfig(connection=DuckDBConnectionConfig(database="peer.duckdb"))},
    model_defaults=ModelDefaultsConfig(dialect="duckdb", start=str(START), cron="@daily"),
    disable_anonymized_analytics=True,
)
context, now = Context(paths=".", config=config), f"{START + timedelta(loads)} 01:00:00"
if loads == 1:
    context.plan(execution_time=now, auto_apply=True, no_prompts=True)
elif not context.run(execution_time=now, skip_janitor=True).is_success:
    raise SystemExit("The run has failed, or found nothing to do.")
context.close()
counter.write_text(str(loads))
