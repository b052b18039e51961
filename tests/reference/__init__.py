"""Slow, plain counterparts of gangpack. They read manifests themselves and share no code with it."""
