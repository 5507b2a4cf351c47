"""Nodes that hand on what they were given."""
