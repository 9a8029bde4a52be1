"""Checks the views that have `checks` or declared types."""
