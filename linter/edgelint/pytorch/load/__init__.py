"""Loads a model file into torch without unpickling or evaluating any of it."""
