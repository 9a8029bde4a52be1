"""What each command other than `run` does. Arguments and printing are in `cli`."""
