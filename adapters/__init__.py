"""Stateless translation: files, tables and dialects in, bindings out."""
