"""`pipetree migrate`: brings a stored table to its declaration. `plan.py` lists the steps."""
