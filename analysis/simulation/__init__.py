"""Replays a trace of jobs through the engine, in simulated time."""
