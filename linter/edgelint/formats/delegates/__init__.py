"""What can be read of each backend's compiled blob."""
