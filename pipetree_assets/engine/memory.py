"""The embedded engine's memory limit."""

import os
from pathlib import Path

from pipetree_assets.config.sizes import parse_size
from pipetree_assets.errors import UsageError

_SHARE = 0.6
_SMALLEST = 64 << 20
USUAL_WORKING_MEMORY = 2 << 30
_SMALL_WORKING_MEMORY = 512 << 20
_CONTAINER_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


def memory_limit(given: str | None) -> int:
    """In bytes: the given size, or a share of what the machine or container has."""
    if given is None:
        limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
        machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return int(_SHARE * min([machine, *(int(limit) for limit in limits if limit.isdigit())]))
    if (size := parse_size(given)) < _SMALLEST:
        raise UsageError(f"The memory limit `{given}` can't be used. Write a size of at least 64MB, such as 4GB.")
    return size


def working_memory(given: str | None, *, is_small: bool) -> int:
    """Gives the bytes for which our own work is cut into parts. Logic can't be cut, so it may use the whole limit."""
    usual = _SMALL_WORKING_MEMORY if is_small else USUAL_WORKING_MEMORY
    return memory_limit(given) if given else min(memory_limit(None), usual)
