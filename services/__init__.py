"""Long-running programs, built on the public Scheduler."""
