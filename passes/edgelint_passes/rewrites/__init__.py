"""Other ways to compute a node, which mend a failure or save time. One file to a family."""
