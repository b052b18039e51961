"""The queue tree of both models, and the quota nodes that kernels charge."""
