"""Seeded benchmark scenarios and their runner."""
