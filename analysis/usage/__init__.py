"""Tables of what is free and what is in use."""
