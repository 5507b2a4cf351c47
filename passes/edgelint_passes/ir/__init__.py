"""The graph that readers produce and rules look at, with its types and operators."""
