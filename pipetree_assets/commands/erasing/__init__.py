"""`pipetree erase`: removes keys from every file of the warehouse. `table.py` lists the steps."""
