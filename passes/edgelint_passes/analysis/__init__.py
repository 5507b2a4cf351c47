"""The hard questions that rules ask of a graph."""
