"""Booking and slot availability for sites that pool compute and storage."""
