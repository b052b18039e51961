"""The rows that every dialect is turned into, and their Arrow form."""
