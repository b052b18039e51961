"""The queue tree of both models, and the quota cells that kernels charge."""
