"""What was and will be booked, for people: the timeline, the heat map, calendars, usage and charges."""
