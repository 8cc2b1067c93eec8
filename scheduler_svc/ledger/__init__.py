"""A peer's durable state, and the rules by which it owns its capacity."""
