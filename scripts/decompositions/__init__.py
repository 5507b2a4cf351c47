"""Traces what torch decomposes each operator into."""
