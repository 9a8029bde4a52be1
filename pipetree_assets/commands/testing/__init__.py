"""`pipetree test`: runs logic on given rows, with no warehouse, and compares its result with the expected rows."""
