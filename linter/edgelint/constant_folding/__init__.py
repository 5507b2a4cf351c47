"""Computes the constants that a fix adds to a file, without torch."""
