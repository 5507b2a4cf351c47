"""How torch decomposes each ATen operator."""
