"""`pipetree show --since`: what changed a table, and why."""
