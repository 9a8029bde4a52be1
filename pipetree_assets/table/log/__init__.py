"""Reads and writes the Delta log, and the deletion vectors that it names."""
