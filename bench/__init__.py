"""Benchmark scenarios and their runner."""
