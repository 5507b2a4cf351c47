"""From matches on nodes to findings on lines of Python."""
