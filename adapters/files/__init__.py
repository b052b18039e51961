"""Turns files, bytes and Python objects into Documents."""
