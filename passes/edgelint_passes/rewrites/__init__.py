"""Other ways to compute a node, which avoid a failure or save time. One file to a family."""
