"""The embedded engine must read the message that we make of an expression as it would read the text."""

from datetime import datetime

import pytest
from pyspark.errors import PySparkException

from pipetree_assets.engine.expression_parser import parse_expression
from pipetree_assets.engine.pyspark_private.in_process import expressions_as_text

ROWS = """
select * from values
  (1, 2L, true, false, 'x', date'2026-03-01', named_struct('v', 1)),
  (3, 2L, false, null, 'é', date'1969-12-31', named_struct('v', null)),
  (null, 5L, null, true, null, null, null),
  (-4, null, true, true, '7', date'2026-03-02', named_struct('v', 3))
  as t(a, b, p, q, `s.``t`, date, nested)
"""
OVER = "over (partition by p order by a desc, b asc nulls last"
PARSED = [
    "a - b - 1 + -a * b % 3 / 2",
    "not p and q or not q and a + 1 <> b",
    "NOT a = b OR a <=> Null",
    "not a + b is null and q is not null",
    "not a in (1, -4, null) or a<-3",
    "(a >= b) == (a != b)",
    "`s.``t` || ' -- /* \"é\" ' || ''",
    "case when a > b then 2147483647 when p then 2147483648 else 1L end",
    "case when p then 0d end",
    "2147483647",
    "date > date'1969-12-31' and date <= date '2026-03-01'",
    "cast(a as decimal(24, 1)) + try_cast(`s.``t` as int)",
    "cast(null as string)",
    "xxhash64(a, a is null, nullif(cast(p as int) in (2, 3), false))",
    "nested.v + (if(p, nested, named_struct('v', 9))).v",
    "count(*)",
    f"row_number() {OVER})",
    f"last(b, true) {OVER} rows between unbounded preceding and current row)",
    f"sum(a) {OVER} rows between current row and unbounded following)",
]
LEFT_AS_TEXT = [
    "a --1",
    "a /* 2 */ + 1",
    "a = b is null",
    "a < b = p",
    "p = not q",
    "a not in (1)",
    "a in (select 1)",
    "1.5",
    "1e-3",
    "99999999999999999999",
    "'it''s'",
    r"'a\n'",
    "x'41'",
    '"a"',
    "date'2026-02-30'",
    "current_date",
    "interval -1 day",
    "trim('x', 'xax')",
    "count(distinct a)",
    "transform(array(a), x -> x)",
    "case a when 1 then 2 end",
    "cast(a as array<int>)",
    "a b",
    "(a",
    "",
    " + ".join(["a"] * 40),
    "(" * 3000,
]


@pytest.mark.parametrize("text", PARSED)
def test_a_parsed_expression_gives_what_its_text_gives(sail, text):
    def answer():
        frame = rows.selectExpr(f"{text} as `the ``value`")
        return frame.schema, sorted(map(repr, frame.collect()))

    rows = sail.sql(ROWS)
    with expressions_as_text(sail):
        expected = answer()
    assert parse_expression(f"{text} as `the ``value`") is not None
    assert answer() == expected


def test_all_else_is_left_to_the_engine(sail):
    assert [text for text in LEFT_AS_TEXT if parse_expression(text) is not None] == []
    assert sail.range(5, 6).selectExpr("id --1").collect() == [(5,)]
    with pytest.raises(PySparkException, match="expected"):
        sail.range(1).selectExpr("(id").collect()


def test_a_small_change_sends_no_expression_as_text(project, monkeypatch):
    """Each one would cost 40 KB until the process ends."""

    def deliver(number):
        rows = [{"id": n, "name": f"n{n}", "price": n / 2, "at": datetime(2026, 3, 1, n)} for n in range(20)]
        for name in ("latest", "history"):
            project.write(f"data/{name}.parquet", [*rows[1:], {**rows[0], "name": f"v{number}"}])
        return project.build()

    def recorded(text):
        parsed[text] = parse_expression(text)
        return parsed[text]

    project.write("total.sql", "select id, count(name) as names from latest group by id")
    project.tables(
        latest={"strategy": "scd1", "business_key": ["id"]},
        history={"strategy": "scd2", "business_key": ["id"]},
        total={"strategy": "replace", "logic": "total.sql", "depends_on": "auto"},
    )
    parsed = {}
    monkeypatch.setattr("pipetree_assets.engine.expression_parser.parse_expression", recorded)
    deliver(1)
    deliver(2)
    assert len(parsed) > 20
    assert [text for text, message in parsed.items() if message is None] == []
