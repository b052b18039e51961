"""Everything that runs inside a cycle, over flat arrays. Nothing here knows a name or a label."""
