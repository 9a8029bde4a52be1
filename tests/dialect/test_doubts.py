"""What is not shown to agree with Spark is doubted, and a silent difference shrinks to its cause."""

import pytest
from pyspark.errors import PySparkException

from pipetree_assets.engine import dialect
from pipetree_assets.errors import LogicError
from tests.dialect import corpus
from tests.dialect.generated.cases import generated
from tests.dialect.generated.parity import shrunk


@pytest.mark.parametrize(
    ("file", "case", "use"),
    [
        (".sql", "upper(cast(name as binary))", "`upper(binary)`"),
        (".sql", "date_format(day, 'G')", "writing times with `G`"),
        (".sql", "round(rate, id * 0)", "`round` to a computed number of places"),
        (".txt", "sales.select('id').describe()", "the DataFrame step `describe`"),
    ],
)
def test_an_unlisted_use_is_an_unproven_doubt(sail, file, case, use):
    def stop(doubt):
        raise RuntimeError(doubt)

    with pytest.raises(RuntimeError) as stopped:
        corpus.ask_embedded(sail, file, case, stop)
    assert stopped.value.args == (f"{use} is not shown to agree with Spark",)


def test_an_expression_is_doubted_like_a_query(sail):
    doubts = []
    dialect.rewrite_expression(sail.table("sales"), "date_format(day, 'G') = 'AD'", doubts.append)
    assert doubts == ["writing times with `G` is not shown to agree with Spark"]


@pytest.mark.parametrize(
    "query",
    [
        "select try_cast({} as int) from awkward",
        "select try_to_date({}) from awkward",
        "select try_divide(1, length({})) from awkward",
        "select id from awkward where {} = '5'",
        "select id from (select id, {} v from awkward) where v is not null",
        "select count({}) from awkward",
        "select a.id from awkward a join (select {} v from awkward) b on a.string0 = b.v",
    ],
)
def test_nothing_around_a_guard_hides_it(sail, query):
    frame = dialect.run_statement(sail.sql, sail, query.format("get_json_object(json0, '$.a')"), pytest.fail)
    with pytest.raises(PySparkException, match=dialect.GUARD_MESSAGE):
        frame.collect()


def test_a_mistake_is_not_hidden_behind_a_doubt(sail):
    with pytest.raises(LogicError, match="no column `nmae`"):
        dialect.run_statement(sail.sql, sail, "select date_format(day, 'G'), upper(nmae) from sales", pytest.fail)


def test_a_case_shrinks_to_what_makes_it_fail():
    case = max((case for case in generated(1, 200) if "nullif(" in str(case)), key=lambda case: len(str(case)))
    small = str(shrunk(case, lambda text: "nullif(" in text))
    assert "nullif(" in small and len(small) < len(str(case)) / 3
