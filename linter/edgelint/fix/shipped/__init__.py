"""Fixes a .pte."""
