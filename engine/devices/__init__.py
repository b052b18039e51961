"""Joins claims, slices and classes with nodes and pods, so that the rest of the engine sees only cards."""
