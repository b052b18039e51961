"""Saves a cluster's scheduling objects for offline use."""
