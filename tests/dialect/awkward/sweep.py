"""Compares the embedded engine with Apache Spark on each probe, value by value.

The embedded engine may fail on a value, since that costs only a hand-over. It must never give another one.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pipetree_assets.engine.dialect import GUARD_MESSAGE
from tests.dialect.awkward import answers
from tests.dialect.awkward.answers import FAILURES, embedded_frame, fetch, keys_of
from tests.dialect.awkward.probes import Probe, probes

RECORDED = Path(__file__).with_name("spark_answers.jsonl")


@dataclass
class Verdict:
    # The keys on which the engines agree, and those on which the embedded one must fail.
    answered: list = field(default_factory=list)
    guarded: list = field(default_factory=list)
    # Each as the arguments, the embedded engine's answer and Spark's.
    differences: list = field(default_factory=list)
    # The doubt or error for which the embedded engine answers nothing.
    refusal: str | None = None


class Recorded(NamedTuple):
    answered: list
    guarded: list
    # Of Spark's types, and of its values for the answered keys.
    digest: str


def all_probes(uses):
    return list(dict.fromkeys(probe for use in sorted(uses) for probe in probes(use, uses)))


def batches_by_keys(keys):
    """`keys` has those to ask for, by probe. Gives each batch with its keys."""
    alike = defaultdict(list)
    for probe, own in keys.items():
        alike[tuple(own)].append(probe)
    return [(batch, list(own)) for own, group in alike.items() for batch in answers.batches(group)]


def judge(sail, sparks):
    """`sparks` has Spark's answer for each probe."""
    verdicts = {}
    for batch, keys in batches_by_keys({probe: sorted(answer.values) for probe, answer in sparks.items()}):
        verdicts |= _judge_batch(sail, batch, keys, sparks)
    return verdicts


def _judge_batch(sail, batch, keys, sparks):
    """Asks without guards, which is one query for all. Where a value then differs, a guard must stop it."""
    frame = None
    try:
        frame = embedded_frame(sail, batch, has_guards=False)
        ours = fetch(frame, batch, keys)
    except FAILURES as error:
        if len(batch) > 1:
            parts = (_judge_batch(sail, part, keys, sparks) for part in answers.parts_of(batch))
            return {probe: verdict for part in parts for probe, verdict in part.items()}
        if frame is None:
            return {batch[0]: Verdict(refusal=str(error))}
        types = ", ".join(field.dataType.simpleString() for field in frame.schema[2:])
        ours = [answers.Answer(types, answers.key_by_key(frame, batch[0], keys))]
    return {probe: _verdict(sail, probe, answer, sparks[probe]) for probe, answer in zip(batch, ours, strict=True)}


def _verdict(sail, probe, ours, spark):
    agreeing = [key for key in sorted(ours.values) if ours.values[key] == spark.values[key]]
    differing = answers.alike(probe, sorted(ours.values.keys() - set(agreeing)))
    agreeing = [key for key in agreeing if not is_read_as_today(probe, key)]
    if differing and probe.shape == "group":
        # What an aggregate makes of a guarded value may depend on the order of the rows, and so agree by chance.
        agreeing = sorted(answers.key_by_key(embedded_frame(sail, [probe], has_guards=True), probe, agreeing))
    failing = answers.alike(probe, [key for key in keys_of(probe) if key not in spark.values])
    # Each costs a query, so these are a sample. Text has so many ways to be wrong that its casts get them all.
    step = 1 if probe.expression.startswith(("cast(number", "cast(time0")) else len(failing) // 2 + 1
    # Where Spark's query as a whole fails, not all of the keys without an answer are at fault.
    suspects = [group[0] for group in differing + (failing[::step] if probe.shape == "row" else [])]
    found = not_stopped(sail, probe, suspects)
    differences = [("types", ours.types, spark.types)] * (ours.types != spark.types)
    differences += [(answers.arguments_at(probe, key), found[key], spark.values.get(key, "fails")) for key in found]
    return Verdict(agreeing, suspects, differences)


def is_read_as_today(probe, key):
    """A time without a day is read as today's, which no record can hold."""
    return "'10:30:00'" in answers.arguments_at(probe, key)


def not_stopped(sail, probe, keys):
    """The values of a few of those keys on which the embedded engine does not fail."""
    found = {}
    frame = cache(lambda has_guards: embedded_frame(sail, [probe], has_guards=has_guards))
    for key in keys:
        # A guard that is itself broken fails too. So any other failure must come without guards as well.
        for has_guards in (True, False):
            try:
                found |= fetch(frame(has_guards), [probe], [key])[0].values
                break
            except FAILURES as error:
                if GUARD_MESSAGE in str(error):
                    break
        if len(found) > 3:
            break
    return found


def record_of(verdict, spark):
    """A key that differs counts as guarded, so the test fails until it is. Both are None if Spark refuses the probe."""
    if verdict is None or not verdict.answered:
        return Recorded([], verdict.guarded if verdict else [], "")
    return Recorded(verdict.answered, verdict.guarded, spark.digest(verdict.answered))


def write(records):
    lines = ([*probe, _bits(own.answered), _bits(own.guarded), own.digest] for probe, own in records.items())
    RECORDED.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), "utf-8")


def recorded():
    lines = map(json.loads, RECORDED.read_text("utf-8").splitlines())
    return {Probe(*line[:2]): Recorded(_keys(line[2]), _keys(line[3]), line[4]) for line in lines}


def replay(sail, records):
    """Yields each probe that differs from its record, or whose guards let a value through."""
    for batch, keys in batches_by_keys({probe: own.answered for probe, own in records.items() if own.answered}):
        ours = _answers(sail, batch, keys)
        yield from (probe for probe, own in zip(batch, ours, strict=True) if own.digest(keys) != records[probe].digest)
    yield from (probe for probe, own in records.items() if not_stopped(sail, probe, own.guarded))


def _answers(sail, batch, keys):
    """Probes that run alone may be refused together, as are two windows that differ only in a cast."""
    try:
        return fetch(embedded_frame(sail, batch, has_guards=False), batch, keys)
    except FAILURES:
        if len(batch) == 1:
            raise
        return [answer for part in answers.parts_of(batch) for answer in _answers(sail, part, keys)]


def _bits(keys):
    return f"{sum(1 << key for key in keys):x}"


def _keys(bits):
    return [key for key, bit in enumerate(f"{int(bits or '0', 16):b}"[::-1]) if bit == "1"]
