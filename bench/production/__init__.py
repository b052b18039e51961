"""A cluster as a real export shows it, and the events that a long-lived scheduler sees there."""
