"""Max-pools and their padding."""
