"""Scorers, which replace the default choice among the nodes that fit."""
