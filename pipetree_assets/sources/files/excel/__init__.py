"""Workbooks, whose sheets are read by the rules of CSV files."""
