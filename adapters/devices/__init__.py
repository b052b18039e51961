"""GPUs below the node: fractions, link groups and dynamic resource allocation, turned into the model's cards."""
