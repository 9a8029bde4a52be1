"""An upgrade corrects what release 0.1 got wrong, and restates no day that `ignore_changes` protects.

That release built the archive's two days, after which shop `a` moved from the north to the west.
"""

import re
import shutil
from pathlib import Path

import pytest

from tests.support import daily

PROTECTED = ["lake.by_region", "lake.in_python"]


def rename_shops(project):
    for file in [project.config, *project.folder.glob("*.sql"), *project.folder.glob("*.py")]:
        file.write_text(re.sub(r"(join |from |table\('|\[)shops\b", r"\1stores", file.read_text()))
    project.pipeline(project.config.read_text().replace("shops: {", "stores: {renamed_from: lake.shops, "))


def test_protected_days_outlast_the_upgrade_and_later_comments(project):
    shutil.unpack_archive(Path(__file__).with_name("protected-days.tar.gz"), project.folder)
    before = {fqn: project.rows(fqn) for fqn in PROTECTED}
    assert project.rows("lake.labelled", "label") != []

    results = project.build()
    assert project.rows("lake.labelled") == []
    assert all("2 day(s)" in results[fqn].notes[0] for fqn in PROTECTED)
    assert {fqn: project.rows(fqn) for fqn in PROTECTED} == before

    for file, comment in [("by_region.sql", "-- Why"), ("in_python.py", "# Why"), ("steps.py", "# Why")]:
        project.write(file, f"{comment}\n{(project.folder / file).read_text()}")
    daily.sell(project, 3, [("a", 3)])
    results = project.build()
    for fqn in PROTECTED:
        assert (results[fqn].partitions, results[fqn].notes) == (daily.days(3), [])
        assert [day.day for day, region in project.rows(fqn, "day", "region") if region == "west"] == [3]


@pytest.mark.parametrize("renames_at_once", [False, True])
def test_format_2_is_recognised_and_a_rename_then_restates_and_repeats_nothing(project, renames_at_once):
    """The release of format 2 built this archive in the same way, with an engine that has been corrected since.

    `log` and `feed` append the rows of `shops`.
    """
    shutil.unpack_archive(Path(__file__).with_name("protected-days-2.tar.gz"), project.folder)
    children = [*PROTECTED, "lake.rolling", "lake.total", "lake.log", "lake.feed"]
    before = {fqn: project.rows(fqn) for fqn in children}
    corrected = ["lake.rolling", "lake.total"]

    def computed():
        results = project.build()
        return [fqn for fqn in children if not results[fqn].up_to_date]

    if not renames_at_once:
        assert computed() == corrected

    rename_shops(project)
    # This rename is from before the archive was made.
    project.pipeline(project.config.read_text().replace("by_region: {", "by_region: {renamed_from: lake.ancient, "))
    assert computed() == (corrected if renames_at_once else [])
    assert {fqn: project.rows(fqn) for fqn in children} == before

    project.write("shops.csv", "shop,region\na,west\nb,east\n")
    results = project.build()
    assert [results[fqn].rows_inserted for fqn in children] == [0, 0, 0, 0, 2, 1]


def test_a_run_stops_rather_than_restate_protected_days_that_it_does_not_recognise(project):
    shutil.unpack_archive(Path(__file__).with_name("protected-days.tar.gz"), project.folder)
    before = project.rows("lake.by_region")
    rename_shops(project)
    chosen = {"select": ["by_region"], "with_ancestors": True}

    refusal = project.run(**chosen).results["lake.by_region"].error_message
    assert "None of the 2 day(s)" in refusal and "--run-mode full --select lake.by_region" in refusal
    assert project.rows("lake.by_region") == before

    project.build(select=["by_region"], run_options={"run_mode": "full"})
    assert project.rows("lake.by_region") != before
    assert project.build(**chosen)["lake.by_region"].up_to_date
