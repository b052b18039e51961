"""Flat tables of nodes and jobs, as a scheduler that is not Kubernetes has them."""
