"""Work that a model can do without."""
