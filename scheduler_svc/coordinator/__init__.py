"""The coordinator: check, hold, confirm, change and cancel across peers."""
