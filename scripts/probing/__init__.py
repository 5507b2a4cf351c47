"""Finds out what lowering does with each operator, by doing it."""
