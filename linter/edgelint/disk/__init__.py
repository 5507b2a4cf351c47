"""Paths, and reading and replacing files with care."""
