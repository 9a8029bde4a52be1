"""sqlglot's private names stay in one module, its log stays its other users', and threads can share it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import sqlglot

import pipetree_assets
from pipetree_assets.config import spark_sql, sqlglot_private
from pipetree_assets.engine.dialect.syntax import parse, written

PRIVATE = re.compile(
    r"sqlglot\.(parsers|generators|tokenizer_core|\w*\._)|getLogger\(.sqlglot|\._(parse_|match|advance)"
)
THREADS = """
import sys
from concurrent.futures import ThreadPoolExecutor

sys.setswitchinterval(1e-6)
TEXT = "SELECT `a b`, CAST(1 AS DECIMAL(3, 1)) FROM t"

def rewriter():
    from pipetree_assets.engine.dialect.syntax import parse, written
    return written(parse(TEXT))

def graph():
    from pipetree_assets.config.spark_sql import DIALECT
    from pipetree_assets.graph.sql_code.statement import split
    return split(TEXT)[0][0].tree.sql(DIALECT)

def stub():
    from tests.support.tsql import Database
    return Database().query("SELECT 1 AS [c0]").columns == {"c0": "int"} and TEXT

import pipetree_assets
with ThreadPoolExecutor(9) as pool:
    assert set(pool.map(lambda task: task(), [rewriter, graph, stub] * 3)) == {TEXT}
"""


def test_no_other_module_uses_private_names():
    files = Path(pipetree_assets.__file__).parent.rglob("*.py")
    texts = {file.name: file.read_text("utf-8") for file in files}
    assert [name for name, text in texts.items() if "sqlglot" in text and PRIVATE.search(text)] == [
        "sqlglot_private.py"
    ]


def test_sqlglot_still_has_each_private_name():
    parser = spark_sql.DIALECT.parser()
    own = set(vars(sqlglot_private.WrittenSpark.Parser))
    overridden = {name for name in own if name.startswith("_parse")}
    used = set(re.findall(r"self\.(_\w+)", Path(sqlglot_private.__file__).read_text("utf-8")))
    assert overridden and used - own
    assert [name for name in used - own | overridden if not hasattr(parser, name)] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("datediff(a, b) + nvl(c[0], 1)", "datediff(a, b) + nvl(c[0], 1)"),
        ("INTERVAL '1 2' DAY TO HOUR", "INTERVAL '1 2' DAY TO HOUR"),
        ("substring(a FROM 2 FOR 3)", "SUBSTRING(a, 2, 3)"),
        ("extract(year FROM d)", "date_part('year', d)"),
        ("trim(LEADING 'x' FROM a)", "ltrim('x', a)"),
        ("CASE a WHEN 1 THEN 2 END", "CASE WHEN (a) = (1) THEN 2 END"),
    ],
)
def test_sql_is_written_back_with_the_same_meaning(text, expected):
    assert written(parse(text)) == expected


def test_only_our_own_warnings_are_dropped(caplog):
    with pytest.raises(spark_sql.SqlSyntaxError):
        spark_sql.parse(spark_sql.tokenize("SHOW odd things"), "SHOW odd things")
    parse("SHOW odd things")
    assert caplog.messages == []
    sqlglot.parse_one("SHOW odd things")
    assert len(caplog.messages) == 1


def test_threads_can_be_the_first_to_use_sqlglot():
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", THREADS], cwd=root, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
