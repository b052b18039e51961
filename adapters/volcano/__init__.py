"""Volcano's objects, labels and annotations."""
