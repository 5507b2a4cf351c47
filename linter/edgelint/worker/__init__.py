"""Talks to the process that has torch. Nothing here imports torch."""
