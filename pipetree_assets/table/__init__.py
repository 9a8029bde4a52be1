"""The table kernel. No other package reads a Delta log, opens a stored file or knows a former name."""
