"""What is wrong with a graph, and how to mend it. No model I/O and no torch."""
