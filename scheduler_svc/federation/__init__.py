"""What peers know of each other, and how they talk."""
