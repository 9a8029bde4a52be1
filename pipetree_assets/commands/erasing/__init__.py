"""`pipetree erase`: plans by which keys each table knows a person. `table/erasing` does the work on the files."""
