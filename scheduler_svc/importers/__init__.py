"""Workflows from other formats."""
