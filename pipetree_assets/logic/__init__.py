"""Runs SQL and Python logic, on the embedded engine or handed over to Apache Spark."""
