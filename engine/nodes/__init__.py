"""Nodes, the masks that select them, and the trees that order them."""
