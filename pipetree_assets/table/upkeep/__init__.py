"""Changes to a table that no run makes: compaction, vacuum, rollback, moving and purging."""
