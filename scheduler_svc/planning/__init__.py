"""Pure planning: no I/O, and the time is an argument."""
