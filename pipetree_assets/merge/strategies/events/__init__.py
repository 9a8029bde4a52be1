"""The parts of the strategy in `by_events.py`.

source      what every source of events is; `feed` and `extracts` are the two sources
files       reads and writes the remembered events
rows        turns a key's events into its row or its versions
differences turns those rows into a change set
"""
