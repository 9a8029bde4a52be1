"""Chooses and reads the Parquet files of a table, for `Scan` and `Changes`."""
