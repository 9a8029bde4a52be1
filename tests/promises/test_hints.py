"""What a run of format 2 learned without a commit still holds after an upgrade.

In the archive, the source of `orders` has been written again with the same rows, and `shops` has gained a row that
changes nothing in `regions`. Both tables therefore have a hint that is newer than their state.
"""

import shutil
from pathlib import Path

import dagster as dg

from tests.support.sensor import Sensor


def test_a_table_with_a_hint_is_not_computed_again_and_its_files_are_not_new(project):
    shutil.unpack_archive(Path(__file__).with_name("hints-2.tar.gz"), project.folder)
    with dg.instance_for_test(set_dagster_home=False) as instance:
        assert Sensor(project, instance).at(1, 4) == "Waiting for 1 source(s): export/orders for lake.orders"
    results = project.build()
    assert results["lake.orders"].up_to_date and results["lake.regions"].up_to_date

    project.write("data/shops.csv", "shop,region\na,north\nb,north\nc,south\n")
    assert project.build()["lake.regions"].refresh_reason == "1 slice(s) by region"
    assert project.rows("lake.regions", "region") == [("north",), ("south",)]
