"""The published state: one version of each table, which belong together. A commit of the run log moves it."""
