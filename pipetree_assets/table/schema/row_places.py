"""The columns by which a scan tells the writer where each stored row is."""

from pipetree_assets.config.column_names import own_column

# The number of the row's file among those of the scan, and its position in that file, counted from 0.
FILE, POSITION = own_column("file"), own_column("position")
