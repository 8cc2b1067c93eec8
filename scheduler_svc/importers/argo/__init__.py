"""Argo Workflows files, as workflows. Nothing in them is run, and nothing is fetched."""
