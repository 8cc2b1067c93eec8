"""Real peers on a virtual clock, with a store and a bus that fail by a seed. See docs/testing.md."""
