"""Declares shapes of several nodes, and finds them in a graph."""
