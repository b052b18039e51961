"""Kueue's objects, labels and annotations."""
