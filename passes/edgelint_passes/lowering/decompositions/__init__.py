"""What torch takes each ATen operator apart into."""
