"""Lowers small models for real, to test the forecast against."""
