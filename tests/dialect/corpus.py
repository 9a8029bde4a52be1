"""The cases under cases/, and how an engine's answer to one is written down. evidence.py records Apache Spark's."""

import json
import math
import os
import re
import sys
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

from tests.support.java import QUICK_JAVA

HERE = Path(__file__).parent
ANSWERS = HERE / "spark_answers.jsonl"
# The answer to a case that fails is this word and the name of Spark's error condition.
FAILS = "error"

VIEWS = {
    "sales": """select * from values
        (1, 'n', 'Ada Lovelace', 3, 5000000000L, 19.99, 1.005d, 0.1f, date'2023-01-31', timestamp'2023-03-26 01:30:00',
         true, '12', array('x', 'y'), map('a', 1), named_struct('City', 'Oslo', 'zip', 150)),
        (2, 'n', null, -7, 1L, -0.05, 2.5d, 2.5f, date'2024-02-29', timestamp'2024-12-31 23:59:59.123456',
         false, ' 7 ', array(), map('b', 2), named_struct('City', null, 'zip', 20)),
        (3, 's', ' émile o\\'neil-x ', 0, null, 1250.50, 12345678.9d, 3e8f, date'2021-01-03',
         timestamp'2020-01-01 00:00:00.5', null, '-3', array('z', null, 'z'), null, null),
        (4, null, '', null, -9L, null, null, null, null, null, true, null, null, map('a', 3, 'c', 4),
         named_struct('City', 'Rome', 'zip', null))
        as v(id, region, name, qty, big, price, rate, ratio, day, at, paid, digits, tags, attrs, address)""",
    "stores": """select * from values (1, 'n', 'North', 10), (3, 's', 'South', 20), (5, 'w', null, 30)
        as v(ID, Region, `Store Name`, `Größe`)""",
}


def cases():
    """Every case as (file name, text): a query, statements joined by ` ;; `, an expression or PySpark code."""
    lines = (
        (path.name, line) for path in sorted(HERE.glob("cases/*")) for line in path.read_text("utf-8").splitlines()
    )
    return [(name, line) for name, line in lines if line and not line.startswith(("--", "#"))]


def is_expression(case):
    return not case.lower().startswith(("select ", "with ", "create ", "(select ", "values ", "from ", "table "))


def statements(case):
    return [f"select id, {case} as v from sales"] if is_expression(case) else case.split(" ;; ")


def batches(chosen):
    """As (file name, cases). SQL expressions go eight to a query, which saves most of the time."""
    found = []
    for (file, can_share), group in groupby(
        chosen, lambda pair: (pair[0], ".sql" in pair[0] and is_expression(pair[1]))
    ):
        texts, size = [case for _, case in group], 8 if can_share else 1
        found += [(file, texts[start : start + size]) for start in range(0, len(texts), size)]
    return found


def ask_together(ask, batch):
    """The answer to each case of a batch."""
    if len(batch) == 1:
        return {batch[0]: ask(batch[0])}
    whole = ask(f"select id, {', '.join(f'{case} as v{n}' for n, case in enumerate(batch, 1))} from sales")
    return {
        case: {
            "columns": ["id int", whole["columns"][n].replace(f"v{n}", "v", 1)],
            "rows": [[row[0], row[n]] for row in whole["rows"]],
        }
        for n, case in enumerate(batch, 1)
    }


def run_python(spark, case):
    from pyspark.sql import Window, functions

    names = {
        "spark": spark,
        "F": functions,
        "W": Window,
        "Decimal": Decimal,
        "date": date,
    }
    names |= {table: spark.table(table) for table in ("sales", "stores", "t1", "t2") if table in case}
    *steps, last = case.split(" ;; ")
    exec("\n".join(steps), names)
    return eval(
        f"spark.table('sales').select('id', ({last}).alias('v'))" if last.startswith(("F.", "(F.")) else last, names
    )


def answer(frame, case):
    rows = [[_plain(value) for value in row] for row in frame.collect()]
    ordered = case.endswith(("-- ordered", "# ordered"))
    columns = [f"{field.name} {field.dataType.simpleString()}" for field in frame.schema]
    return {"columns": columns, "rows": rows if ordered else sorted(rows, key=json.dumps)}


def _plain(value):
    if isinstance(value, float):
        # Sums and logarithms may differ in the last bits.
        return float(f"{value:.13g}") if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return sorted(([_plain(key), _plain(item)] for key, item in value.items()), key=json.dumps)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime):
        return value.isoformat(" ")
    return value if value is None or isinstance(value, int | str) else str(value)


def create_views(sail, folder):
    """As Parquet, since a pipeline's tables are files and Sail plans constants differently."""
    for name, query in VIEWS.items():
        frame = sail.sql(query)
        frame.write.parquet(str(folder / name))
        sail.read.schema(frame.schema.toNullable()).parquet(str(folder / name)).createOrReplaceTempView(name)


@contextmanager
def apache_spark():
    from pyspark.sql import SparkSession

    from pipetree_assets.engine.pyspark_private.sessions import without_error_log

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": QUICK_JAVA,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        # On a dozen rows, compiling code, broadcasting and keeping statistics cost more than the query.
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.autoBroadcastJoinThreshold": "-1",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.ui.retainedExecutions": "1",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.ansi.enabled": "true",
    }
    with without_error_log(), SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
        spark.sparkContext.setLogLevel("OFF")
        for name, query in VIEWS.items():
            spark.sql(query).createOrReplaceTempView(name)
        yield spark


def ask_spark(spark, file, case):
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        if file.endswith(".sql"):
            return answer([spark.sql(statement) for statement in statements(case)][-1], case)
        return answer(run_python(spark, case), case)
    except (PySparkException, Py4JJavaError) as error:
        condition = re.search(r"\[([A-Z][A-Z_0-9]+)[].]", str(error))
        return f"{FAILS} {condition[1] if condition else type(error).__name__}"


def ask_embedded(sail, file, case, doubt):
    from pipetree_assets.engine import dialect

    sql = sail.sql

    def run(statement):
        return dialect.run_statement(sql, sail, statement, doubt)

    if file.endswith(".sql"):
        return answer([run(statement) for statement in statements(case)][-1], case)
    with patch.object(sail, "sql", run), dialect.python_logic(sail, doubt):
        result = run_python(sail, case)
    return answer(dialect.rewrite_frame(result, doubt), case)


def is_failure(answer):
    return isinstance(answer, str) and answer.startswith(FAILS)


def recorded():
    return dict(json.loads(line) for line in ANSWERS.read_text("utf-8").splitlines())
