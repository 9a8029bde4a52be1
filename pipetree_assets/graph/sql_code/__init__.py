"""What SQL reads and does, found by parsing it. Every module here imports sqlglot."""
