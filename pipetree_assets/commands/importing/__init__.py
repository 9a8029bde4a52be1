"""`pipetree import`: starts a table from history that was kept elsewhere. `plan.py` lists the steps."""
