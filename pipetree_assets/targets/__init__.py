"""Keeps copies of the published tables and views in other databases, the targets of `publish_to`.

A target's ledger says which table, at which data version, each copy holds. It is written in the transaction that
changes the rows, so the warehouse remembers nothing of what was sent, and each send is the same four steps:

    lock the target  ->  compare its ledger with the published state  ->  reshape the copies  ->  send the rows
"""
