"""The commands by which a peer decides over its own capacity."""
