"""Finds keys in all that a table stores, removes or masks their rows, and remembers the keys as hashes."""
