"""Says what a pod's volumes ask of its node, and what each node has for volumes, as masks, tags and counted amounts."""
