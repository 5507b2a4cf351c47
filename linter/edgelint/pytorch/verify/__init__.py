"""Runs a model before and after its fix."""
