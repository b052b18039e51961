"""Does the joins that devices need, so that the store gets only nodes with devices and shapes with demands."""
