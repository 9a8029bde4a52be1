"""The columns of a table: their ids, their names now and before, and SQL for their values."""
