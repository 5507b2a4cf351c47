"""Takes each model through a check or a fix, and gathers one report."""
