"""Computes a table's logic for what has changed in its parents: in slices by itself, or as `incremental` asks."""
