"""What our commits record in the Delta log beside files."""

# These are `txn` actions, which Delta keeps through checkpoints. The state's number is in `commitInfo` too.
STATE = "pipetree.state"
# It is in the log so that it outlives a rollback and a lost state file.
HIGH_WATER_MARK = "pipetree.surrogate_mark"
# In the run log: the number of the published state.
PUBLISHED = "pipetree.published"
# The number of the file that lists the versions which outlive the log, or 0.
SAVED_VERSIONS = "pipetree.saved_versions"

# The others are keys of `commitInfo`.
EXECUTION_ID = "pipetree.execution_id"
# The table's data version before and after a commit, by which a child finds the commits that it has not taken in.
DATA_VERSIONS = "pipetree.data_versions"
# The name that a move of the table has begun to.
RENAMED_TO = "pipetree.renamed_to"
# The oldest version that a vacuum or an erasure leaves whole. Rollback goes no further back.
OLDEST_WHOLE = "pipetree.oldest_whole_version"
# The latest runs whose entries an erasure has removed, so that rollback can say why it can't undo them.
PURGED_RUNS = "pipetree.purged_runs"
# The version that a rollback went back to, or -1.
RESTORED_VERSION = "pipetree.restored_version"

# These are values of `operation`. Neither is a run's write, though both may carry an execution id.
ERASE, OPTIMIZE = "ERASE", "OPTIMIZE"
VACUUM = "VACUUM START"
