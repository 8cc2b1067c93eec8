"""Checks that stay open, and are answered again whenever the answer changes."""
