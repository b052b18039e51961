"""Kubernetes' own kinds, and the pod templates that every other dialect embeds."""
