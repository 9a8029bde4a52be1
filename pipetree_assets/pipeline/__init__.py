"""The stages of a table in a run, from the survey to the commit. `stages.py` lists them."""
