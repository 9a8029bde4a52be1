import pytest

from tests.support.targets import DuckDbReader, declare, send

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("spark")]


def test_apache_spark_finds_the_rows_that_it_has_sent(project):
    target, view = DuckDbReader(project.folder), project.write("big.sql", "select id from orders where _is_current")
    big = {"logic": view.name, "strategy": "view", "depends_on": "auto"}
    declare(project, target, orders={"strategy": "scd2", "business_key": ["id"]}, big=big)
    for amount in (1, 2):
        project.write("data/orders.parquet", [{"id": 1, "amount": amount}, {"id": 2, "amount": 0}])
        sent = send(project)
    # One version closes and one opens. The view's rows stay.
    assert (sent.rows_inserted, sent.rows_deleted) == (2, 1)
    assert target.sql("select sum(amount) from lake.orders_current join lake.big using (id)") == [(2,)]
