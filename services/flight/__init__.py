"""A Scheduler as an Arrow Flight service."""
