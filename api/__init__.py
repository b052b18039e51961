"""Gang and topology-aware scheduling for GPU clusters."""
