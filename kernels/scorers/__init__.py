"""Optional scorers, which the cycle calls through a C pointer. Each module loads Numba, so import them late."""
