import os

import pytest

from tests.support.publishing_property import History


@pytest.mark.long
@pytest.mark.parametrize("seed", os.environ.get("PUBLISHING_SEEDS", "1").split(","))
def test_every_published_state_equals_a_computation_from_its_own_parents(project, seed):
    seen = History(project, int(seed)).play()

    assert seen["held back"] and seen["compared"] > 20, seen
