"""Bringing owners to agree: the coordinator's logged steps, and the messages that follow them."""
