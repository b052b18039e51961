"""What the engine says: plans, messages and tables."""
