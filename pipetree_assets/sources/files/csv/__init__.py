"""CSV files: finding the header, the footer and rows of totals, and parsing the rows between them."""
