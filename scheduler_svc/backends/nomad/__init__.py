"""Bookings made real on Nomad: worker jobs, warm runners and live load."""
