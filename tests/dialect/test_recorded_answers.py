import pytest

from tests.dialect import corpus


@pytest.mark.spark
@pytest.mark.thorough
def test_the_recorded_answers_are_those_of_live_spark(utc):
    recorded = corpus.recorded()
    failing = [(file, [case]) for file, case in corpus.cases() if corpus.is_failure(recorded[case])]
    working = corpus.batches([(file, case) for file, case in corpus.cases() if not corpus.is_failure(recorded[case])])
    answers = {}
    with corpus.apache_spark() as spark:
        for file, cases in failing + working:
            answers |= corpus.ask_together(lambda case, file=file: corpus.ask_spark(spark, file, case), cases)
    assert answers == recorded
