"""A peer as the owner of its capacity: what it offers, and whom it grants it to."""
