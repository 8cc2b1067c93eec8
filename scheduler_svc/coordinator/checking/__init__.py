"""Answering a check from the cache: resolve the window, plan, fit, explain."""
