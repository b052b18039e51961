"""Keeps what is derived from the store in step with it."""
