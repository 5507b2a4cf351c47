"""Turns the methods of a .pte back into exported programs."""
