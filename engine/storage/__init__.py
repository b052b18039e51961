"""The rows that have been applied, and the arrays that kernels work on."""
