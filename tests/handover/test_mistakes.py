"""The user's own mistakes fail in the user's terms, and Apache Spark is not started for them."""

import pytest

from pipetree_assets.logic.handover.local_spark import LocalSpark
from tests.support.handover import declare

START = "from pyspark.sql import functions as F\nrows = spark.table('numbers')\n"
END = "\nrows = rows.distinct()\nresult = rows"
AUDIT_TIME = "Compare with to_timestamp(cast(_inserted_at as string), 'yyMMddHHmmssSSS')"
MISTAKES = {
    "select.py": (f"{START}rows = rows.select('nn'){END}", "no column `nn`", "(select.py, line 3)"),
    "attribute.py": (f"{START}\nrows = rows.where(rows.nn > 1){END}", "`nn`", "(attribute.py, line 4)"),
    "text.py": (f"{START}rows = rows.where('''n > 0\nand nn > 1'''){END}", "no column `nn`", "(text.py, line 4)"),
    "join.py": (f"{START}rows = rows.join(rows, 'nn'){END}", "no column `nn`", "(join.py, line 3)"),
    "action.py": (f"{START}rows = rows.select('nn')\nrows.collect(){END}", "no column `nn`", "(action.py, line 3)"),
    "module.py": (f"{START}import steps\nrows = steps.pick(rows){END}", "no column `nn`", "(steps.py, line 2)"),
    "doubted.sql": ("select approx_count_distinct(n) as a, max(nn) as b from numbers", "no column `nn`"),
    "moment.sql": ("select n from numbers where _inserted_at > timestamp '2026-01-01'", AUDIT_TIME),
    "day.sql": ("select n from numbers where _inserted_at > '2026-01-01'", AUDIT_TIME),
    "today.sql": ("select n from numbers where _inserted_at > current_date()", AUDIT_TIME),
    "now.py": (f"{START}result = rows.where(F.col('_inserted_at') < F.current_timestamp())", AUDIT_TIME),
    "template.py": ("result = spark.sql('select * from {{ ref(1) }}')", "`{{ ref(1) }}` is Jinja", "line 1"),
    "quoted.sql": ("select n from numbers where n > '{{ ds }}'", "`{{ ds }}` is Jinja"),
}


def test_each_mistake_names_its_cause_and_place(project, monkeypatch):
    starts = []
    monkeypatch.setattr(LocalSpark, "start", lambda *arguments: starts.append(arguments) or "it was not expected")
    project.write("steps.py", "def pick(rows):\n    return rows.select('nn')\n")
    declare(project, {file: text for file, (text, *_) in MISTAKES.items()})
    results = project.run().results
    for file, (_, *parts) in MISTAKES.items():
        message = results[f"lake.{file.partition('.')[0]}"].error_message
        assert all(part in message for part in parts), message
    assert starts == []


@pytest.mark.parametrize("tag", ["{{ ref('numbers') }}", "{% if full %}", "{# don't #}"])
def test_jinja_fails_validation_with_its_line(project, tag):
    declare(project, {"model.sql": f"select '{{{{ a }}}}' as a -- {{% b %}}\nfrom {tag}"})
    done = project.invoke("validate")
    assert done.exit_code == 1
    assert "model.sql:2" in done.stderr and f"`{tag}` is Jinja" in done.stderr
