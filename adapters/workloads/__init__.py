"""Workload kinds of other projects, one module each."""
