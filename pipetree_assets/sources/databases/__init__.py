"""Databases: PostgreSQL through ADBC, SQL Server through ODBC or JDBC, and all others through SQLAlchemy."""
