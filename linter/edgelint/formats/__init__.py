"""Bytes to graphs and back. opening.py is the way in."""
