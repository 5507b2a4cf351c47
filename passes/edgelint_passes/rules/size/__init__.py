"""What makes a model too large to ship, and weights that are damaged or missing."""
