"""Talks to the Kubernetes API server, and knows nothing of scheduling."""
