"""Kills runs, and the commands that change tables, at random moments, and compares with an undisturbed warehouse.

Then it takes random tables through random changes, and compares them with the model of the merge.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.support.kills import soak
from tests.support.merge_property import check_random_histories
from tests.support.project import Project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tables", type=int, default=24, help="random tables for each kind of history")
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("PIPETREE_", "DAGSTER_HOME"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        shaken, calm = soak(Path(folder), arguments.kills, arguments.seed, print)
    if differing := [fqn for fqn in calm if shaken[fqn] != calm[fqn]]:
        sys.exit(f"These tables differ from those of the undisturbed runs: {', '.join(differing)}")
    print(f"All {len(calm)} tables equal those of the undisturbed runs.")
    seeds = range(arguments.seed * arguments.tables, (arguments.seed + 1) * arguments.tables)
    for history in ("arrival", "sequence"):
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder))
            seen = check_random_histories(project, seeds, history, runs=8, init_at=None, with_changes=True)
        print(f"With history: {history}, {len(seeds)} random tables followed the model through {dict(seen)}")


if __name__ == "__main__":
    main()
