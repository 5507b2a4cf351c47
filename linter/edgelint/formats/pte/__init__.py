"""ExecuTorch's own format."""
