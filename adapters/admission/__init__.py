"""The kinds that the API server applies to a pod when it is created."""
