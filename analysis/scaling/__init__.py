"""How many more nodes the waiting gangs need, and where."""
