"""Decides which rows share a file, and has the engine write the files."""
