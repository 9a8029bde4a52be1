"""JSON files, and the rows of web APIs and custom readers, which are typed in the same way."""
