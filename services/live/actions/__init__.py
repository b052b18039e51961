"""Carries out plans: binds pods, allocates their devices, resumes Jobs and evicts victims."""
