import pytest

from tests.support.refresh_property import check_random_refreshes
from tests.support.shop import Shop

pytestmark = [pytest.mark.spark, pytest.mark.usefixtures("spark")]


@pytest.mark.thorough
def test_random_queries_equal_a_full_computation(project):
    seen = check_random_refreshes(project, seed=2, forms=["left", "window"], steps=["skip", "rollback"])

    assert seen["changed in part"] >= 4, seen


def test_logic_sees_only_the_changed_rows(project):
    shop = Shop(project)
    shop.declare("select id, amount, _is_deleted as gone from orders", strategy="append", incremental=["orders"])
    shop.deliver()
    project.build(select=["orders", "child"])
    shop.orders[1]["amount"] = 11
    del shop.orders[2]
    shop.deliver()
    project.build(select=["orders", "child"])

    rows = project.rows("lake.child", "id", "amount", "gone")
    assert (len(rows), rows[1:5]) == (14, [(1, 10, False), (1, 11, False), (2, 20, False), (2, 20, True)])
