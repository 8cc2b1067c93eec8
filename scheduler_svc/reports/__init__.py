"""What was and will be booked, for people: calendars and the usage report."""
