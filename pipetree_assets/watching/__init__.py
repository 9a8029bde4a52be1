"""What `pipetree run --watch` and the watch sensor share. Both start *rounds*: runs of the tables that are due."""

# A week of versions that come each second would fill the disk.
RETAIN_VERSIONS = 1000
