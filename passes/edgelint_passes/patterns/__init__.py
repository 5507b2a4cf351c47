"""Declares patterns of several nodes, and finds them in a graph."""
