"""Describes the topology, and finds what is wrong with it."""
