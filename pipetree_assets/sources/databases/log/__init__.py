"""`capture: log`: reads PostgreSQL's write-ahead log through the built-in `pgoutput`.

One replication slot serves all tables of a system. Tables fail, are left out and are rolled back one by one, so none of
them reads the slot itself:

    slot  --drain-->  one feed of files for each table  --read-->  the table's batch
          once a run, up to one commit: the cut         like a landing folder

The slot is confirmed only after the files are stored. Where a feed can't tell all that has happened, as at the start or
after a lost slot, the cut also copies the table from a snapshot that lines up with that commit.
"""
