"""Moves of running pods that would make room."""
