"""`functools.cached_property` as it is from Python 3.12 on, for objects that wait for storage or an engine.

In 3.11 all instances of a class share one lock, so one table's slow listing or query would hold up every other table.
"""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        def __init__(self, compute) -> None:
            super().__init__(compute)
            self.lock = nullcontext()
