"""`discover`: writes the declarations for the tables of a database."""
