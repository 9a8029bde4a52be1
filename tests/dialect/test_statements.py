import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from pipetree_assets.engine import dialect
from pipetree_assets.errors import LogicError


def run(sail, statement, sql=None):
    return dialect.run_statement(sql or sail.sql, sail, statement, pytest.fail)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("select nmae from sales", "There is no column `nmae`. Did you mean `name`?"),
        ("select * except (tags) from sales qualify rnak = 1", "There is no column `rnak`."),
        ("select id from sale", "There is no table or view `sale`. Did you mean `sales`?"),
        ("select uper(name) from sales", "There is no function `uper`. Did you mean `upper`?"),
        ("select id from sales a, stores b", "The column `id` is ambiguous."),
        ("select id + 1, name from sales group by id", "The column `name` must be in `GROUP BY`"),
        ("select name, count(*) from sales", "The column `name` must be in `GROUP BY`"),
        ("select * except (nmae) from sales", "`EXCEPT` names `nmae`, which is no column. Did you mean `name`?"),
        ("select 1 from sales join stores using (qty)", "`USING` names `qty`, which one side of the join lacks."),
        ("select id from sales union select 1, 2", "have 1 and 2 columns"),
        ("select x.* from sales", "`x.*` names no table or struct."),
        ("select id from sales where id =", "Syntax error: the statement ends too early."),
        ("with recursive r(n) as (select 1 union select n from r) select * from r", "must be a `UNION ALL`"),
    ],
)
def test_a_mistake_reads_as_that_mistake(sail, statement, message):
    with pytest.raises(LogicError) as failure:
        run(sail, statement)
    assert message in str(failure.value)
    assert type(failure.value) is LogicError


def test_a_misspelt_column_in_pyspark_reads_as_that_mistake(sail):
    with pytest.raises(LogicError, match=r"^There is no column `nmae` at this step\.$"):
        dialect.rewrite_frame(sail.table("sales").select(F.col("nmae") + 1), pytest.fail)


def test_a_stray_comma_is_not_forgiven(sail):
    with pytest.raises(LogicError, match="Syntax error"):
        run(sail, "select id + 1 as a,, name from sales")


def test_an_overflow_is_explained_and_not_blamed_on_the_engine(sail):
    with pytest.raises(PySparkException) as failure:
        run(sail, "select big * big from sales").collect()
    assert dialect.explain_failure(failure.value).startswith("A number overflows its type")


def test_bad_data_gets_no_advice(sail):
    with pytest.raises(PySparkException) as failure:
        run(sail, "select cast(name as int) from sales").collect()
    assert dialect.explain_failure(failure.value) is None


@pytest.mark.parametrize(
    "statement",
    [
        "select * from sales where day >= '2023-01-01' and region in ('n', 's') -- recent",
        "with n as (select region, count(*) c, sum(price) p from sales group by region) select * from n order by p",
        "select s.id, coalesce(upper(t.region), '?') r from sales s left join stores t on s.id = t.id",
        "select id, row_number() over (partition by region order by at desc) n, rate * 2 r from sales",
    ],
)
def test_an_ordinary_query_goes_to_the_engine_untouched_and_once(sail, statement):
    sent = []
    run(sail, statement, lambda text: sent.append(text) or sail.sql(text))
    assert sent == [statement]


def test_nested_rewrites_grow_with_the_query_not_exponentially(sail):
    expression = "rate"
    for _ in range(12):
        expression = f"round({expression} * 1.1, 2)"
    sent = []
    frame = run(sail, f"select {expression} from sales where id = 2", lambda text: sent.append(text) or sail.sql(text))
    assert frame.first()[0] == 7.85
    assert len(sent[0]) < 20_000


@pytest.mark.parametrize("step", ["+ id", "+ big", "+ price", "* id", "+ id * price", "/ 1.0"])
def test_a_long_chain_of_arithmetic_can_be_planned(sail, step):
    """Each level of a naive rewrite multiplies Sail's planning time by four."""
    value = run(sail, f"select id {step * 30} from sales where id = 1").first()[0]
    numbers = {"id": 1, "big": 5_000_000_000, "price": 19.99}
    assert float(value) == pytest.approx(eval(f"id {step * 30}", numbers))


def test_a_literal_zero_divisor_has_one_digit(sail):
    assert run(sail, "select try_divide(price, 0) v from t2").dtypes == [("v", "decimal(13,6)")]


def test_a_named_parameter_has_its_type(sail):
    statement = "select round(:rate, 2) + id from sales qualify rank() over (order by id) = 1"
    assert run(sail, statement, lambda text: sail.sql(text, {"rate": 1.005})).first()[0] == 2.01


def test_a_view_that_is_replaced_is_seen_with_its_new_types(sail):
    for value, text in (("1e7", "1.0E7"), ("5", "5")):
        run(sail, f"create or replace temp view Changing as select {value} n")
        assert run(sail, "select cast(n as string) from CHANGING").first()[0] == text
    run(sail, "drop view CHANGING")
    with pytest.raises(LogicError, match="no table or view"):
        run(sail, "select * from changing")


@pytest.mark.parametrize(
    ("expression", "ids"),
    [
        ("round(RATE, 2) = 1.01", [1]),
        ("name like '%''%'", [3]),
        (r"name rlike '^\\w+ '", [1]),
        ("digits + 1 > 7.5 -- text", [1, 2]),
    ],
)
def test_an_expression_is_rewritten(sail, expression, ids):
    frame = sail.table("sales")
    assert (
        sorted(row.id for row in frame.where(dialect.rewrite_expression(frame, expression, pytest.fail)).collect())
        == ids
    )


def test_an_expression_that_needs_nothing_is_untouched(sail):
    assert (
        dialect.rewrite_expression(sail.table("sales"), "Region = 'D'  or not paid", pytest.fail)
        == "Region = 'D'  or not paid"
    )


def test_nothing_is_dropped_from_a_malformed_expression(sail):
    doubts = []
    assert dialect.rewrite_expression(sail.table("sales"), "id + 1, qty", doubts.append) == "id + 1, qty"
    assert "could not be checked" in doubts[0]


def test_plans_are_left_alone_once_python_logic_has_ended(sail):
    frame = sail.table("sales").where("id = 1").select(F.round("rate", 2))
    with dialect.python_logic(sail, pytest.fail):
        assert frame.first()[0] == 1.01
    assert frame.first()[0] == 1.0
