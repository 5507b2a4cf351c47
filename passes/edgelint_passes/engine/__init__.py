"""Chooses the rules, and runs them to report or to fix."""
