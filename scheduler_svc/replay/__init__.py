"""A job trace, run through the planning code on a virtual clock."""
