"""Questions that are answered by trying things on a copy of the engine."""
