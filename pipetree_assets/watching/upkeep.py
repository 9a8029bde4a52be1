"""Compacts and expires the tables that rounds write, a little at a time. A table's version says when it is its turn."""

import zlib
from collections.abc import Callable
from contextlib import suppress

from pipetree_assets.commands.maintenance import maintain_table
from pipetree_assets.errors import PipetreeError
from pipetree_assets.pipeline.run import Run
from pipetree_assets.results import RunDigest
from pipetree_assets.table.snapshot import RUN_LOG
from pipetree_assets.table.upkeep.maintenance import Policy

_RETAIN_DAYS = 7
# In versions.
_COMPACT_EVERY, _VACUUM_EVERY = 10, 100


def keep_up(run: Run, digest: RunDigest, retain: int, warn: Callable[[str], None]) -> None:
    """`retain` is a number of versions."""
    moves = {fqn: (result.version_before, result.version_after) for fqn, result in digest.results.items()}
    # If the run log can't be opened, the round has said so.
    with suppress(PipetreeError, OSError):
        moves[RUN_LOG] = ((version := run.open(RUN_LOG).version) - 1, version)
    for fqn, (before, after) in moves.items():
        if before is None or after is None:
            continue
        # Tables that are written together should not all have their turn in the same round.
        counts = [version + zlib.crc32(fqn.encode()) for version in range(before + 1, after + 1)]
        if any(count % _COMPACT_EVERY == 0 for count in counts):
            vacuums = retain < _VACUUM_EVERY or any(count % _VACUUM_EVERY == 0 for count in counts)
            policy = Policy(_RETAIN_DAYS, retain, small_files_only=True, vacuums=vacuums)
            for outcome in maintain_table(run.graph, run.platform, fqn, policy):
                if outcome.error:
                    warn(f"{outcome.fqn} was not maintained: {outcome.error}")
