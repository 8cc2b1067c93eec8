"""Importers are tested through their commands."""

from tests.cli.conftest import client, run, served

__all__ = ["client", "run", "served"]
