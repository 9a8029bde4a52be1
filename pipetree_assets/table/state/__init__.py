"""What we remember beside a table, and how a version of the table names it."""
