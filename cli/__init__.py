"""The `gangpack` command."""
