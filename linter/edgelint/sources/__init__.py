"""From a node to the line of Python that made it."""
