"""Plans the fixes of a file, verifies them, and writes it."""
