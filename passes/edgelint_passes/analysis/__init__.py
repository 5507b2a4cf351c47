"""The analyses of a graph that rules share."""
