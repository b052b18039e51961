"""Questions about a cluster, which change nothing in it."""
