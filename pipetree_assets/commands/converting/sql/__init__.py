"""Translates the SQL of dbt's warehouses to Spark's. sqlglot does the syntax, and the rules here do the meaning."""
