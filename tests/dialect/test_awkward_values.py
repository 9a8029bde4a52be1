"""Each line of `proven.txt` over the table of awkward values, against Apache Spark's recorded answers."""

import re
from ast import literal_eval
from functools import partial

import pytest
from pyspark.sql import functions as F

from pipetree_assets.engine.dialect import GUARD_MESSAGE, rewrite_frame
from pipetree_assets.engine.dialect.proven import PROVEN
from tests.dialect.awkward import sweep
from tests.dialect.awkward.answers import FAILURES, embedded_frame, fetch
from tests.dialect.awkward.probes import has_values, probes
from tests.dialect.awkward.values import ROWS
from tests.dialect.generated.engines import embedded_session

RECORDS = sweep.recorded()
PARTS = 8


def test_each_proven_line_about_values_has_a_probe_that_agrees():
    assert list(RECORDS) == sweep.all_probes(PROVEN), "Run `python -m tests.dialect.evidence`."
    shown = {use for use in PROVEN if any(RECORDS[probe].answered for probe in probes(use, PROVEN))}
    assert sorted(use for use in PROVEN - shown if has_values(use)) == []


def test_no_record_holds_the_day_on_which_it_was_made():
    of_times = ((probe, key) for probe, own in RECORDS.items() if "time0" in probe.expression for key in own.answered)
    assert {probe for probe, key in of_times if sweep.is_read_as_today(probe, key)} == set()


@pytest.mark.long
@pytest.mark.parametrize("part", range(PARTS))
def test_each_value_is_sparks_or_is_stopped(sail, part):
    size = len(RECORDS) // PARTS + 1
    assert list(sweep.replay(sail, dict(list(RECORDS.items())[part * size : (part + 1) * size]))) == []


@pytest.mark.long
def test_nested_values_are_read_right_in_a_batch_that_has_been_cut():
    nested = re.compile(r"\b(integers|strings|doubles|map|struct)\d")
    records = {probe: own._replace(guarded=[]) for probe, own in RECORDS.items() if nested.search(probe.expression)}
    with embedded_session() as sail:
        whole = sail.table("awkward")
        longer = whole.union(whole.where("id = 40").withColumn("id", F.lit(-1)))
        longer.orderBy("id").offset(1).limit(ROWS).createOrReplaceTempView("awkward")
        assert list(sweep.replay(sail, records)) == []


@pytest.mark.long
def test_pyspark_has_the_guards_and_rewrites_of_sql(sail):
    """Each function once, on a value that must be stopped and on one that need not."""

    def outcome(frame, key):
        try:
            return fetch(frame(), [probe], [key])[0].values
        except FAILURES as error:
            return GUARD_MESSAGE in str(error)

    def in_pyspark():
        arguments = [F.col(word) if word[0].isalpha() else F.lit(literal_eval(word)) for word in words]
        frame = sail.table("awkward").select(F.col("id").alias("key"), "id", F.call_function(name, *arguments))
        return rewrite_frame(frame, pytest.fail)

    calls, unlike = {}, []
    for probe in sorted(RECORDS, key=lambda probe: len(RECORDS[probe].guarded)):
        call = re.fullmatch(r"(\w+)\((\w+\d(?:, (?:[a-z_]+\d|-?\d+|'[^'\\]*'))*)\)", probe.expression)
        if call and probe.shape == "row" and RECORDS[probe].answered:
            calls[call[1]] = probe, re.findall(r"'.*?'|[^, ]+", call[2])
    for name, (probe, words) in calls.items():  # noqa: B007 - the functions above read them
        in_sql = partial(embedded_frame, sail, [probe], has_guards=True)
        keys = RECORDS[probe].guarded[:1] + RECORDS[probe].answered[-1:]
        unlike += [probe for key in keys if outcome(in_pyspark, key) != outcome(in_sql, key)]
    assert len(calls) > 100 and unlike == []
