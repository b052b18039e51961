"""Reads what a simulation needs: traces of jobs, the weights of tenants, and study files."""
