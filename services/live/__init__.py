"""Runs the engine against a Kubernetes API server. Needs the `live` extra."""
