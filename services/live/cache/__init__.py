"""Follows the cluster, and keeps the Scheduler up to date with it."""
