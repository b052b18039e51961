"""From rows to the records of a gang: join, split into parts, choose flavors, and write."""
